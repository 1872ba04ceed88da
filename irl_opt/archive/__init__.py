"""Results of `recover` and `fit` in .npz files. docs/archives.md defines the format."""
