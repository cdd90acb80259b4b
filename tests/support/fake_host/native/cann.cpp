// CANN's runtime library. It runs nothing, and records what it is given.
#include "cann.h"
#include "events.h"
#include <map>

static bool is_open = false;
static std::map<const void *, Function> functions;

extern "C" {
int rtSetDevice(int) {
  if (!is_open) record("open");
  is_open = true;
  return 0;
}

int rtGetSocVersion(char *name, uint32_t room) {
  if (getenv("FAKE_HOST_SILENT_UNTIL_OPEN") && !is_open) return 1;
  snprintf(name, room, "%s", getenv("FAKE_HOST_CHIP"));
  return 0;
}

int rtGetAiCoreCount(uint32_t *count) {
  if (getenv("FAKE_HOST_SILENT_UNTIL_OPEN") && !is_open) return 1;
  *count = atoi(getenv("FAKE_HOST_CUBE_CORES"));
  return 0;
}

int rtDevBinaryRegister(const rtDevBinary_t *binary, void **handle) {
  size_t hash = hash_of(binary->data, binary->length);
  FILE *copy = fopen((getenv("FAKE_HOST_EVENTS") + ("-binary-" + std::to_string(hash))).c_str(), "w");
  fwrite(binary->data, 1, binary->length, copy);
  fclose(copy);
  *handle = reinterpret_cast<void *>(hash);
  return 0;
}

int rtFunctionRegister(void *binary, const void *function, const char *, const void *name, uint32_t) {
  functions[function] = {static_cast<const char *>(name), size_t(binary)};
  record("load", fields_of(functions[function]));
  return 0;
}

int rtKernelLaunch(const void *function, uint32_t blocks, void *args, uint32_t size, void *, void *stream) {
  record_launch(functions.at(function), blocks, stream, {static_cast<char *>(args), size});
  return 0;
}

int MsprofRegisterCallback(unsigned, void *) { return 0; }
int MsprofReportApi(unsigned, const MsprofApi *) { return 0; }
unsigned long MsprofSysCycleTime() { return 0; }
}
