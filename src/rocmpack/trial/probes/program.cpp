// The least that uses HIP's headers, the C++ library's, the device bitcode and the runtime.
#include <hip/hip_runtime.h>

#include <cstdio>

__global__ void grow(float* values) { values[blockIdx.x] = expf(values[blockIdx.x]); }

int main() {
    float* values = nullptr;
    if (hipMalloc(&values, sizeof(float)) == hipSuccess) {  // only with a GPU
        grow<<<1, 1>>>(values);
    }
    std::puts("it builds and starts");
}
