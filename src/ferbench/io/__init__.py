"""File input and output: images, video, tables, thermal recordings and HDF5 stores."""
