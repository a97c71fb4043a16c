"""List the images in folders and manifests, take subsets, and split them."""
