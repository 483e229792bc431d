#include <filesystem>
#include <reel/speech/speech.hpp>

#include "support/test.hpp"

using namespace test;
using namespace reel::speech;

namespace {

// A folder with the empty files of these names.
struct Files : Folder {
  Files(std::initializer_list<std::string> names) {
    for (const std::string& name : names) put(name, "");
  }

  std::string put(const std::string& name, const std::string& contents) const {
    std::filesystem::create_directories(std::filesystem::path(path(name)).parent_path());
    return write(name, contents);
  }

  // Each utterance as "path=text", with its stretch and channel if it has them.
  std::string read(const std::string& name) const {
    std::string all;
    for (const auto& [audio, text, origin] : read_corpus(path(name))) {
      all += message(all.empty() ? "" : " / ",
                     audio.path.lexically_normal().lexically_relative(path("")),
                     audio.offset > 0 ? message("@", audio.offset) : "",
                     audio.duration ? message("+", audio.duration.value_or(0)) : "",
                     audio.channel ? message("#", audio.channel.value_or(0)) : "", "=", text);
    }
    return all;
  }

  std::string read(const std::string& name, const std::string& contents) const {
    put(name, contents);
    return read(name);
  }

  Verdict refuses(const std::string& name, const std::string& contents,
                  const std::string& words) const {
    return throws([&] { read(name, contents); }, words);
  }
};

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

std::string utf16(const std::string& text, bool big_endian) {
  std::string bytes;
  for (const char32_t point : code_points(text))
    bytes += big_endian ? std::string{char(point >> 8), char(point)}
                        : std::string{char(point), char(point >> 8)};
  return bytes;
}

// As editors and spreadsheets save it.
std::vector<std::string> saved_forms(const std::string& clean) {
  return {clean,
          "\uFEFF" + clean,
          utf16("\uFEFF" + clean, false),
          utf16("\uFEFF" + clean, true),
          utf16(clean, false),
          replaced(clean, "\n", "\r\n"),
          replaced(clean, "\n", "\r"),
          "\n" + replaced(clean, "\n", "\n \n"),
          clean.substr(0, clean.size() - 1),
          replaced(clean, "é", "e\u0301"),
          replaced(clean, "é", "\xE9")};
}

}  // namespace

TEST_CASE("each kind of list gives the same corpus, however it was saved") {
  const Files files{"a.wav", "clips/é.mp3"};
  for (const auto& [name, clean] : std::vector<std::pair<std::string, std::string>>{
           {"m.jsonl",
            "{\"audio_filepath\": \"a.wav\", \"text\": \"Café, one\"}\n{\"text\": \"two\", "
            "\"audio_filepath\": \"clips/é.mp3\", \"x\": {}}\n"},
           {"m.json",
            "{\"audio_filename\": \"a.wav\", \"Text\": \"Café, one\", \"duration\": "
            "null}\n{\"audio_filename\": \"clips\\\\é.mp3\", \"text\": \"two\"}\n"},
           {"list.json",
            "[\n {\"path\": \"a.wav\",\n  \"sentence\": \"Café, one\"},\n {\"audio\": {\"path\": "
            "\"é.mp3\"}, \"sentence\": \"two\"}\n]\n"},
           {"title.jsonl",
            "My recordings\n{\"file_name\": \"a.wav\", \"transcription\": \"Café, one\"}\n# "
            "more\n{\"file_name\": \"é\", \"transcription\": \"two\"}\n"},
           {"m.csv", "path,text\na.wav,\"Café, one\"\nclips/é.mp3,two\n"},
           {"sheet.csv",
            "sep=;\nRecordings, May;;\n;;\nID;Text; File Name \n1;Café, "
            "one;a.wav\n;;\n2;\"two\";é.mp3;\nTotal;;\n"},
           {"joined.tsv",
            "PATH\tSentence\tduration\na.wav\tCafé, "
            "one\t1200\nPATH\tSentence\tduration\né.mp3\t\"two\"\t900\n"},
           {"bare.csv", "a.wav,\"Café,\none\"\né.mp3,two\n"}}) {
    for (const std::string& contents : saved_forms(clean)) {
      INFO(name);
      CHECK(files.read(name, contents) == "a.wav=Café, one / clips/é.mp3=two");
    }
  }
}

TEST_CASE("stretches of files") {
  const Files files{"a.wav"};
  CHECK(files.read("m.jsonl",
                   R"({"audio_filepath": "a.wav", "text": "", "offset": 1.5, "duration": "2"})") ==
        "a.wav@1.5+2=");
  CHECK(files.read("m.csv", "path;start;end;text\na.wav;1,5;0:01:02;x") == "a.wav@1.5+60.5=x");
  CHECK(read_corpus(files.put("m.csv", "\npath,text\n\na.wav,\"x\ny\"\n/b.wav,z"))[1].origin ==
        files.path("m.csv:6"));
}

TEST_CASE("Common Voice's quotes need not be balanced") {
  const Files files{"clips/1.mp3", "clips/2.mp3", "clips/3.mp3"};
  files.put("train.tsv",
            "client_id\tpath\tsentence\tup_votes\nx\t1.mp3\t\"Well, he said\t2\nx\t2.mp3\tand "
            "left\"\t0\nx\t3.mp3\t\"No\", I said\n");
  CHECK(files.read("train.tsv") ==
        "clips/1.mp3=\"Well, he said / clips/2.mp3=and left\" / clips/3.mp3=\"No\", I said");
  CHECK(files.read("m.csv", "path,text\n1.mp3,\"Well\n2.mp3,no\"\n") ==
        "clips/1.mp3=\"Well / clips/2.mp3=no\"");
  CHECK(throws([&] { files.read(""); }, "it has 2 lists (m.csv, train.tsv); name the one to use"));
}

TEST_CASE("LJSpeech gives its third field, and Hugging Face's folders their metadata") {
  const Files files{"lj/wavs/LJ1.wav", "lj/wavs/LJ2.wav", "lj/wavs/LJ3.wav", "hf/train/a.flac",
                    "hf/train/other.json"};
  for (const std::string& contents :
       saved_forms("Chapter one\nLJ1|\"Café 1, no;|\"Café one, no;\nLJ2|2\"|two\"\nLJ3|only\n")) {
    files.put("lj/metadata.csv", contents);
    CHECK(files.read("lj") ==
          "lj/wavs/LJ1.wav=\"Café one, no; / lj/wavs/LJ2.wav=two\" / lj/wavs/LJ3.wav=only");
  }
  files.put("hf/train/metadata.csv", "file_name,transcription\na.flac,\"say \"\"hi\"\"\"\n");
  CHECK(files.read("hf/train") == "hf/train/a.flac=say \"hi\"");
}

TEST_CASE("what only looks like another format is not taken for it") {
  const Files files{"a.wav", "b.wav", "x/y/c.wav"};
  CHECK(files.read("list.txt", "a.wav|hello there|0\nb.wav|bye now|alice\n") ==
        "a.wav=hello there / b.wav=bye now");
  CHECK(files.refuses("m.csv", "a,hello, there\n", "it has 3 fields, not 2"));
  CHECK(files.read("m.tsv", "text\tpath\n{noise} two\ta.wav\n") == "a.wav={noise} two");
  CHECK(files.read("m.csv", "text,path\n\"one,a.wav\ntwo\",b.wav\n") ==
        "a.wav=\"one / b.wav=two\"");
  CHECK(files.read("m.csv", "path,begin_time,stop_sec,text\na.wav,1,3,x") == "a.wav@1+2=x");
  CHECK(files.refuses("m.csv", "path,from,end,text\na.wav,1,3,x", "none for the start"));
  CHECK(files.read("x/y/m.csv", "path,text\na.wav,1\nc.wav,2\n") == "x/y/a.wav=1 / x/y/c.wav=2");
  CHECK(read_sentences(files.put("s.txt", "<s>one two</s> (a1)\n\nthree\n")) ==
        std::vector<std::string>{"one two", "three"});
  CHECK(read_sentences(files.put("s.txt", "path,text\na.wav,one\n")) ==
        std::vector<std::string>{"one"});
}

TEST_CASE("LibriSpeech's folders") {
  const Files files{"dev/1/2/1-2-0.flac", "dev/3/4/3-4-0.flac", "dev/1/2/._1-2.trans.txt"};
  files.put("dev/3/4/3-4.trans.txt", "3-4-0 THREE FOUR\n");
  for (const std::string& contents : saved_forms("1-2-0 CAFé  ONE\n")) {
    files.put("dev/1/2/1-2.trans.txt", contents);
    CHECK(files.read("") == "dev/1/2/1-2-0.flac=CAFé ONE / dev/3/4/3-4-0.flac=THREE FOUR");
  }
}

TEST_CASE("Kaldi's commands are understood, and never run") {
  const Files files{"a b.flac", "c.sph", "data/train/d.wav"};
  files.put("data/train/text", "u one\n");
  const auto entry = [&](const std::string& line) {
    files.put("data/train/wav.scp", "u " + line + "\n");
    return files.read("data/train");
  };
  CHECK(entry("d.wav") == "data/train/d.wav=one");
  CHECK(entry("flac -c -d -s 'a b.flac' |") == "a b.flac=one");
  CHECK(entry("/opt/sph2pipe -f wav -p -c 2 -t 1:3 c.sph|") == "c.sph@1+2#1=one");
  CHECK(entry("sox -t sph c.sph -r 16000 -b 16 -t wav - remix 1 trim 2 =5 rate -h 8k |") ==
        "c.sph@2+3#0=one");
  CHECK(entry("ffmpeg -v 8 -i a\\ b.flac -f wav -ar 16000 - |") == "a b.flac=one");
  CHECK(entry("sph2pipe -f wav -c2 -t1:3 c.sph | sox -v 0.5 -t wav - -r16000 -t wav - |") ==
        "c.sph@1+2#1=one");
  CHECK(read_corpus(files.path("data/train"))[0].audio.name == "u");
  for (const std::string& command : std::vector<std::string>{
           "touch " + files.path("ran") + " |", "flac -cd c.sph; touch " + files.path("ran") + " |",
           "sox c.sph -t wav - speed 0.9 |", "sox -m c.sph d.wav -t wav - |"}) {
    CHECK(throws([&] { entry(command); }, "wav.scp:1: Reel runs no command"));
  }
  CHECK(!std::filesystem::exists(files.path("ran")));

  files.put("data/train/wav.scp", "r d.wav\n");
  files.put("data/train/text", "u one\nv\nunlisted three\n");
  CHECK(files.read("data/train/segments", "u r 0.5 2\nv r 2 -1\n") ==
        "data/train/d.wav@0.5+1.5=one / data/train/d.wav@2=");
  CHECK(files.refuses("data/train/segments", "u r 0 1\nv q 0 1\n",
                      "segments:2: the recording q is not in wav.scp"));
  CHECK(files.refuses("data/train/segments", "u r 0 1\nu r 1 2\n",
                      "segments:2: u is already on line 1"));
  CHECK(files.refuses("data/train/segments", "u r 2 1\n", "segments:1: it ends at 1 s"));
}

TEST_CASE("a list that is bad or ambiguous is refused, with its line") {
  const Files files{"a.wav"};
  CHECK(
      files.refuses("m.jsonl", "\n{\"audio_filepath\": \"a\"}", "m.jsonl:2: there is no \"text\""));
  CHECK(files.refuses("m.jsonl", R"({"audio_filepath": "a", "text": 5})",
                      "\"text\" must be a string, not 5"));
  CHECK(files.refuses("m.jsonl", R"({"audio_filepath": "a", "text": "", "offset": -1})",
                      "\"offset\" must be a number of seconds"));
  CHECK(files.refuses("m.jsonl", R"({"audio_filepath": "a\u0000b", "text": ""})", "is not a path"));
  CHECK(files.refuses(
      "m.jsonl",
      "{\"path\": \"a\", \"text\": \"\"}\n{\"path\": \"a\n{\"path\": \"a\", \"text\": \"\"}",
      "m.jsonl:2: not valid JSON"));
  CHECK(files.refuses("m.csv", "path,text\na.wav,one, two\n", "m.csv:2: it has 3 fields, not 2"));
  CHECK(files.refuses("m.csv", "path,text\na.wav\n", "m.csv:2: it has no field for the text"));
  CHECK(files.refuses("m.csv", "path,text,sentence\na.wav,one,two\n",
                      "m.csv:1: the columns \"text\" and \"sentence\" could both be meant"));
  CHECK(files.refuses("m.csv", "a.wav,speaker,one\n",
                      "m.csv:1: it has 3 fields, not 2; add a header"));
  CHECK(files.refuses("m.csv", "path,speaker\na.wav,anna\n",
                      "m.csv:1: the header has no column for the text"));
  CHECK(files.refuses("m.csv", "name,age\nx,3\n", "m.csv:1: the format is not known"));
  CHECK(files.refuses("m.csv", "path,text\na.wav,\xEF\xF0\xE8\xE2\xE5\xF2\n",
                      "m.csv:2: it is not UTF-8"));
  CHECK(files.refuses("m.csv", "\n", "no utterances"));
  CHECK(files.refuses("m.json", "[]", "no utterances"));
}
