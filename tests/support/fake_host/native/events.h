// What both fake drivers record: one line of JSON for each event, in the file that FAKE_HOST_EVENTS names.
#pragma once
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <string_view>

struct Function {
  std::string name;
  size_t binary;  // A hash of its bytes.
};

inline size_t hash_of(const void *data, size_t size) {
  return std::hash<std::string_view>()({static_cast<const char *>(data), size});
}

inline void record(const char *event, const std::string &fields = "") {
  FILE *file = fopen(getenv("FAKE_HOST_EVENTS"), "a");
  fprintf(file, "{\"event\": \"%s\"%s}\n", event, fields.c_str());
  fclose(file);
}

inline std::string fields_of(const Function &function) {
  return ", \"name\": \"" + function.name + "\", \"binary\": " + std::to_string(function.binary);
}

inline void record_launch(const Function &function, size_t blocks, void *stream, std::string_view packed) {
  std::string hex;
  for (unsigned char byte : packed) hex += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  record("launch", fields_of(function) + ", \"blocks\": " + std::to_string(blocks) +
                       ", \"stream\": " + std::to_string(size_t(stream)) + ", \"packed\": \"" + hex + "\"");
}
