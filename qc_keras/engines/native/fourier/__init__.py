"""Gates fused into small tensors, each an exact Fourier series in its angles."""
