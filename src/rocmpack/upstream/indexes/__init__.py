"""What a repository of rpms, debs or tarballs offers."""
