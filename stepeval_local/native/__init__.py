"""Every raw call into llama.cpp and ggml. No other package uses ctypes."""
