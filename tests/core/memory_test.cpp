#include <cstdlib>

#include "support/test.hpp"

using namespace test;

namespace {
const bool uncached = std::getenv("REEL_NO_MEMORY_CACHE") != nullptr;
}

TEST_CASE("a freed block is used again" * doctest::skip(uncached)) {
  empty_cache(device());
  const int64_t live = memory_use(device()).live;
  const void* first = Array::empty({100'000}, DType::float32, device()).data();
  CHECK(memory_use(device()).live == live);
  CHECK(memory_use(device()).reserved >= live + 400'000);
  CHECK(Array::empty({99'000}, DType::float32, device()).data() == first);
  empty_cache(device());
  CHECK(memory_use(device()).reserved == live);
}

TEST_CASE("a block is as large as was asked, and at most an eighth larger" *
          doctest::skip(uncached)) {
  for (const int64_t bytes : {512, 513, 1023, 1024, 1025, 4097, 1'000'000, 1 << 20}) {
    empty_cache(device());
    const int64_t before = memory_use(device()).live;
    const Array block = Array::empty({bytes}, DType::uint8, device());
    CHECK(memory_use(device()).live - before >= bytes);
    CHECK(memory_use(device()).live - before <= bytes + bytes / 8);
  }
}

TEST_CASE("ever larger arrays do not pile up in the cache") {
  empty_cache(device());
  const int64_t before = memory_use(device()).reserved;
  for (int64_t mib = 1; mib <= 256; ++mib) Array::empty({mib << 20}, DType::uint8, device());
  CHECK(memory_use(device()).reserved - before < int64_t{512} << 20);
  empty_cache(device());
}

TEST_CASE("running out of memory can be caught") {
  CHECK_THROWS_AS(zeros({int64_t{1} << 50}, {.device = device()}), OutOfMemory);
  CHECK(close(make({1, 2}) + 1, {2, 3}));
}
