"""Turn AMD's prebuilt ROCm into Arch and RPM packages."""
