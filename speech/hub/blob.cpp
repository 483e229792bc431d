#include <fcntl.h>
#include <openssl/evp.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <fstream>
#include <memory>
#include <optional>
#include <reel/core/files.hpp>
#include <reel/core/log.hpp>
#include <reel/speech/hub/blob.hpp>
#include <reel/training/progress.hpp>
#include <thread>

namespace reel::speech::hub {
namespace {

namespace fs = std::filesystem;

struct Descriptor {
  explicit Descriptor(const fs::path& path)
      : number(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
    if (number < 0) fail(path, ": cannot write: ", std::strerror(errno));
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(number); }

  int number;
};

bool has_its_hash(const fs::path& path, const Blob& blob) {
  const bool is_of_git = blob.hash.size() == 40;
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> digest(EVP_MD_CTX_new(),
                                                                       EVP_MD_CTX_free);
  EVP_DigestInit(digest.get(), is_of_git ? EVP_sha1() : EVP_sha256());
  const std::string title = message("blob ", blob.size);
  if (is_of_git) EVP_DigestUpdate(digest.get(), title.c_str(), title.size() + 1);
  std::string bytes(1 << 20, '\0');
  for (std::ifstream file(path, std::ios::binary);
       file.read(bytes.data(), std::ssize(bytes)).gcount() > 0;)
    EVP_DigestUpdate(digest.get(), bytes.data(), file.gcount());
  std::array<unsigned char, EVP_MAX_MD_SIZE> sum{};
  EVP_DigestFinal(digest.get(), sum.data(), nullptr);
  for (size_t i = 0; i < blob.hash.size(); ++i) {
    if (blob.hash[i] != "0123456789abcdef"[i % 2 == 0 ? sum[i / 2] / 16 : sum[i / 2] % 16])
      return false;
  }
  return true;
}

// It tries again for as long as it gets further.
void complete(const Client& client, const Blob& blob, const fs::path& partial) {
  constexpr int mib = 20;  // bits
  const Descriptor file(partial);
  int64_t done = lseek(file.number, 0, SEEK_END);
  std::optional<training::Progress> progress;
  if (blob.size - done > 10 << mib && !is_switched_on({"HF_HUB_DISABLE_PROGRESS_BARS"})) {
    progress.emplace((blob.size >> mib) - (done >> mib)).set_status("MiB");
    progress->print(
        message("Downloading ", fs::path(blob.path).filename(), " (", blob.size >> mib, " MiB)"));
  }
  const auto take = [&](std::string_view bytes) {
    if (std::ssize(bytes) > blob.size - done)
      fail("the hub sends more of ", blob.path, " than it announced");
    for (ssize_t count = 0; !bytes.empty(); bytes.remove_prefix(count), done += count) {
      count = TEMP_FAILURE_RETRY(write(file.number, bytes.data(), bytes.size()));
      if (count < 0) fail(partial, ": cannot write: ", std::strerror(errno));
      if (progress) progress->advance(((done + count) >> mib) - (done >> mib));
    }
  };
  for (int failures = 0; done < blob.size;) {
    const int64_t before = done;
    try {
      const int64_t status = client.get(blob.path, done, take).status;
      if (status >= 300) fail("the hub answers with status ", status, " for ", blob.path);
      if (done == before) throw Unreachable("it sends nothing");
    } catch (const Unreachable&) {
      failures = done > before ? 0 : failures + 1;
      if (failures == 3) throw;
      std::this_thread::sleep_for(std::chrono::seconds(failures));
    }
  }
  if (fsync(file.number) != 0) fail(partial, ": cannot write: ", std::strerror(errno));
}

}  // namespace

void fetch_blob(const Client& client, const Blob& blob, const fs::path& repository) {
  const fs::path whole = repository / "blobs" / blob.hash;
  const fs::path partial = whole.string() + ".incomplete";
  const fs::path locks = repository.parent_path() / ".locks" / repository.filename();
  make_folder(whole.parent_path());
  make_folder(locks);
  const Descriptor lock(locks / (blob.hash + ".lock"));
  flock(lock.number, LOCK_EX);
  // What an earlier try left may be what is damaged, so that gets a second try from the start.
  for (int tries = fs::exists(partial) ? 2 : 1; !fs::exists(whole); --tries) {
    if (tries == 0)
      fail(blob.path, " came damaged: its hash is not the one that the hub lists; try again");
    complete(client, blob, partial);
    if (has_its_hash(partial, blob)) return fs::rename(partial, whole);
    fs::remove(partial);
  }
}

}  // namespace reel::speech::hub
