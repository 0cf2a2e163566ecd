"""Turn AMD's ROCm rpms into Arch and RPM packages."""
