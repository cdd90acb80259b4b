// NVIDIA's driver library. It runs nothing, and records what it is given.
#include "events.h"
#include <cstring>
#include <cuda.h>
#include <elf.h>
#include <map>

struct Kernel : Function {
  struct Place { size_t offset, size; };
  std::map<int, Place> parameters;
};

template <class Number> static Number number_at(const char *place) {
  Number number;
  memcpy(&number, place, sizeof number);
  return number;
}

// A launch gives only each argument's address. The binary says how large each is, and where it goes.
static void read_parameters(Kernel &kernel, const char *next, const char *end) {
  const char has_a_payload = 4, parameter = 0x17;
  for (; next < end; next += 4 + (next[0] == has_a_payload ? number_at<uint16_t>(next + 2) : 0))
    if (next[0] == has_a_payload && next[1] == parameter)
      kernel.parameters[number_at<uint16_t>(next + 8)] = {number_at<uint16_t>(next + 10),
                                                          number_at<uint32_t>(next + 12) >> 18};
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  *module = CUmodule(image);  // Triton keeps the bytes.
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  auto image = reinterpret_cast<const char *>(module);
  auto header = reinterpret_cast<const Elf64_Ehdr *>(image);
  auto sections = reinterpret_cast<const Elf64_Shdr *>(image + header->e_shoff);
  auto kernel = new Kernel{{name, hash_of(image, header->e_shoff)}};
  const char *names = image + sections[header->e_shstrndx].sh_offset;
  for (auto one = sections; one < sections + header->e_shnum; one++)
    if (names + one->sh_name == ".nv.info." + kernel->name)
      read_parameters(*kernel, image + one->sh_offset, image + one->sh_offset + one->sh_size);
  record("load", fields_of(*kernel));
  *function = CUfunction(kernel);
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments, void **) {
  auto kernel = reinterpret_cast<Kernel *>(function);
  std::string packed;
  for (auto [index, place] : kernel->parameters) {
    packed.resize(place.offset);
    packed.append(static_cast<char *>(arguments[index]), place.size);
  }
  record_launch(*kernel, config->gridDimX * config->gridDimY * config->gridDimZ, config->hStream, packed);
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *answer, CUpointer_attribute, CUdeviceptr address) {
  *static_cast<CUdeviceptr *>(answer) = address;
  return CUDA_SUCCESS;
}

// Of these, Triton acts only on the most shared memory and the most threads. Both are an H100's.
CUresult cuDeviceGetAttribute(int *answer, CUdevice_attribute, CUdevice) {
  *answer = 227 * 1024;
  return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *answer, CUfunction_attribute asked, CUfunction) {
  *answer = asked == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  *context = CUcontext(1);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *, int) { return CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRetain(CUcontext *, CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxGetLimit(size_t *, CUlimit) { return CUDA_SUCCESS; }
CUresult cuCtxSetLimit(CUlimit, size_t) { return CUDA_SUCCESS; }
CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) { return CUDA_SUCCESS; }
CUresult cuFuncSetCacheConfig(CUfunction, CUfunc_cache) { return CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult, const char **) { return CUDA_ERROR_UNKNOWN; }
