"""compile_kernel.py GPU: compile a kernel through hiprtc, as MIOpen and PyTorch do at run time."""

import ctypes
import sys

# The call to expf needs the device bitcode.
KERNEL = b'extern "C" __global__ void grow(float* v) { v[blockIdx.x] = expf(v[blockIdx.x]); }'


def log_of(hiprtc: ctypes.CDLL, program: ctypes.c_void_p) -> str:
    size = ctypes.c_size_t()
    hiprtc.hiprtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value + 1)
    hiprtc.hiprtcGetProgramLog(program, log)
    return log.value.decode(errors="replace")


def compile_for(gpu: str) -> int:
    hiprtc = ctypes.CDLL("libhiprtc.so")
    program = ctypes.c_void_p()
    options = (ctypes.c_char_p * 1)(f"--offload-arch={gpu}".encode())
    size = ctypes.c_size_t()
    status = hiprtc.hiprtcCreateProgram(ctypes.byref(program), KERNEL, b"grow.hip", 0, None, None)
    status = status or hiprtc.hiprtcCompileProgram(program, 1, options)
    status = status or hiprtc.hiprtcGetCodeSize(program, ctypes.byref(size))
    if status or not size.value:
        raise OSError(f"hiprtc gave status {status} and no code\n{log_of(hiprtc, program)}")
    return size.value


try:
    print(f"{compile_for(sys.argv[1])} bytes of code")
except (OSError, AttributeError) as error:
    cause, _, log = str(error).partition("\n")
    sys.exit(f"{log}\nerror: {cause}")
