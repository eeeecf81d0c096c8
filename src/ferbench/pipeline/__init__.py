"""What the rules need: the study, fingerprints, shards, resources and one function a rule."""
