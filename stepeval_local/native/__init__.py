"""Every ctypes call. Importing any of it first makes sure that llama.cpp can run here."""

from stepeval_local.native.preflight import require_runnable_build

require_runnable_build()
