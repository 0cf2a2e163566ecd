"""The machine that packages are for: its loader, its distro and ROCm's place in it."""
