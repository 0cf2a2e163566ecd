"""What an application needs from ROCm."""
