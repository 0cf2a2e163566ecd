"""From names to verified files: repository metadata, dependency resolution, downloads and signatures."""
