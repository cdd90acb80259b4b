// Every header of CANN and torch_npu that Triton's helper and launcher include, cut down to what they name.
#pragma once
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>

// What a launch never reaches here fails, whatever it is given.
#define UNUSED(name) template <class... Any> int name(Any...) { return 1; }

using rtError_t = int;
using rtStream_t = void *;
using aclError = int;
using aclrtStream = void *;
enum { RT_ERROR_NONE, ACL_SUCCESS = 0, RT_MEMORY_HOST, RT_MEMORY_HBM };
enum { RT_DEV_BINARY_MAGIC_ELF, RT_DEV_BINARY_MAGIC_ELF_AIVEC, ACL_MEM_MALLOC_HUGE_FIRST };
enum rtMemcpyKind_t { RT_MEMCPY_HOST_TO_DEVICE, RT_MEMCPY_DEVICE_TO_HOST };
enum rtLimitType_t {
  RT_LIMIT_TYPE_LOW_POWER_TIMEOUT,
  RT_LIMIT_TYPE_SIMT_WARP_STACK_SIZE,
  RT_LIMIT_TYPE_SIMT_DVG_WARP_STACK_SIZE,
  RT_LIMIT_TYPE_STACK_SIZE
};
struct rtDevBinary_t { uint32_t magic, version; const void *data; uint64_t length; };
struct rtArgsEx_t { void *args; uint32_t argsSize; };
struct rtTaskCfgInfo_t { uint32_t localMemorySize; };

extern "C" {
int rtSetDevice(int device);
int rtGetSocVersion(char *name, uint32_t room);
int rtGetAiCoreCount(uint32_t *count);
int rtDevBinaryRegister(const rtDevBinary_t *binary, void **handle);
int rtFunctionRegister(void *binary, const void *function, const char *label, const void *name, uint32_t);
int rtKernelLaunch(const void *function, uint32_t blocks, void *args, uint32_t size, void *, void *stream);
}
inline int rtKernelLaunchWithFlagV2(const void *function, uint32_t blocks, rtArgsEx_t *given, void *,
                                    void *stream, uint32_t, const rtTaskCfgInfo_t *) {
  return rtKernelLaunch(function, blocks, given->args, given->argsSize, nullptr, stream);
}
inline int rtGetC2cCtrlAddr(uint64_t *address, uint32_t *) { return *address = 0; }
inline int rtStreamSynchronize(void *) { return 0; }
inline int aclrtFree(void *) { return 1; }
UNUSED(aclrtMalloc) UNUSED(rtMalloc) UNUSED(rtMallocHost) UNUSED(rtFree) UNUSED(rtFreeHost)
UNUSED(rtMemcpy) UNUSED(rtMemcpyAsync) UNUSED(rtMemsetAsync)
UNUSED(rtStreamCreate) UNUSED(rtStreamDestroy) UNUSED(rtDeviceSetLimit)

// The profiler never starts, so its records only have to compile.
enum {
  MSPROF_REPORT_NODE_LEVEL, MSPROF_REPORT_NODE_LAUNCH_TYPE, MSPROF_REPORT_NODE_BASIC_INFO_TYPE,
  MSPROF_REPORT_NODE_CONTEXT_ID_INFO_TYPE, MSPROF_REPORT_NODE_TENSOR_INFO_TYPE,
  MSPROF_GE_TASK_TYPE_AIV, MSPROF_GE_TASK_TYPE_AI_CORE, MSPROF_GE_TASK_TYPE_MIX_AIC,
  MSPROF_GE_TASK_TYPE_MIX_AIV, MSPROF_GE_TENSOR_TYPE_INPUT, MSPROF_GE_TENSOR_TYPE_OUTPUT,
  MSPROF_GE_TENSOR_DATA_NUM, MSPROF_GE_TENSOR_DATA_SHAPE_LEN, MSPROF_ADDTIONAL_INFO_DATA_LENGTH
};
struct Report { uint64_t level, magicNumber, type, threadId, timeStamp; };
struct MsprofApi : Report { uint64_t reserve, beginTime, endTime, itemId; };
struct MsprofAdditionalInfo : Report { char data[4096]; };
struct MsprofCompactInfo : Report {
  struct { struct { uint64_t opName, opType, taskType, blockDim; } nodeBasicInfo; } data;
};
struct MsprofCommandHandle { uint64_t type, profSwitch; };
struct MsprofContextIdInfo { uint64_t opName, ctxIdNum, ctxIds[1]; };
struct MsprofTensorInfo {
  uint64_t opName, tensorNum;
  struct { uint64_t tensorType, format, dataType, shape[16]; } tensorData[16];
};
UNUSED(MsprofGetHashId) UNUSED(MsprofReportCompactInfo) UNUSED(MsprofReportAdditionalInfo)

// It hides torch's own ATen.h too, which would make each launcher take many seconds to build.
namespace at {
enum { kPrivateUse1, kByte };
struct TensorOptions {
  TensorOptions device(int) { return {}; }
  TensorOptions dtype(int) { return {}; }
};
struct Tensor { void *data_ptr() { return nullptr; } };
inline Tensor empty(uint64_t, TensorOptions) { return {}; }
}

namespace c10_npu::NPUCachingAllocator {
struct Allocator { bool initialized() { return false; } };
inline Allocator *get() { static Allocator one; return &one; }
inline void *raw_alloc_with_stream(uint64_t, void *) { return nullptr; }
UNUSED(raw_delete)
}

// A task queue that runs each task at once.
namespace at_npu::native {
struct OpCommand {
  std::function<int()> task;
  OpCommand &Name(const char *) { return *this; }
  OpCommand &SetCustomHandler(std::function<int()> given) { task = given; return *this; }
  void Run() { task(); }
};
}
#undef UNUSED
