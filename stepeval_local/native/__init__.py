"""Holds every ctypes call. Importing this package first checks that llama.cpp can run here."""

from stepeval_local.native.preflight import require_runnable_build

require_runnable_build()
