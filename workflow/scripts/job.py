from ferbench.pipeline.forking.client import main

if __name__ == "__main__":
    main()
