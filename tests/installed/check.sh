#!/usr/bin/env bash
# Installs a build, moves it, and uses it as a user's project would.
#
#   check.sh CMAKE BUILD_FOLDER
set -euo pipefail
cmake=$1 build=$2
project=$(cd "$(dirname "$0")" && pwd)
blocks=$build/tests/docs/blocks
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"$cmake" --install "$build" --prefix "$work/first" >/dev/null
mv first moved
# In a chroot without /proc, the loader must be told where a program lies.
[ -e /proc/self ] || export LD_ORIGIN_PATH=$work/moved/bin
if [ -e moved/bin/reel-asr ]; then
  moved/bin/reel-asr --version
  test -e moved/include/reel/onnx/onnx.hpp
  echo "The FFmpeg plug-in, and its absence"
  ffmpeg -nostdin -v error -f lavfi -i sine=duration=1 tone.m4a
  ffmpeg -nostdin -v error -i tone.m4a tone.wav
  model=$project/../releases/0.1/model
  moved/bin/reel-asr transcribe "$model" tone.m4a
  find moved -name libreel_ffmpeg.so -delete
  moved/bin/reel-asr transcribe "$model" tone.wav
  if moved/bin/reel-asr transcribe "$model" tone.m4a 2>refusal.txt; then exit 1; fi
  grep "needs FFmpeg" refusal.txt
fi

echo "No library needs static TLS, which a process that has loaded others may have used up"
if find moved -name 'libreel*.so*' -type f -exec readelf -d {} + | grep STATIC_TLS; then exit 1; fi

echo "find_package, with every installed header"
find moved/include/reel -name '*.hpp' -printf '#include <reel/%P>\n' >headers.cpp
cat "$blocks"/tutorial-*.inc >tutorial.cpp
"$cmake" -S "$project" -B found -DCMAKE_PREFIX_PATH="$work/moved" -DSOURCES="$work/tutorial.cpp;$work/headers.cpp"
"$cmake" --build found
found/app

echo "pkg-config"
PKG_CONFIG_PATH=$(find "$work/moved" -name pkgconfig)
export PKG_CONFIG_PATH
cp "$blocks/README-1.inc" readme.cpp
read -ra flags <<<"${CXXFLAGS:-} ${LDFLAGS:-} $(pkg-config --cflags --libs reel)"
"${CXX:-c++}" -std=c++20 readme.cpp "${flags[@]}" "-Wl,-rpath,$(pkg-config --variable=libdir reel)" -o readme
./readme
test -s net.safetensors

echo "FetchContent, which is only configured"
sed -n 's/^REEL_DNNL_/-D&/p' "$build/CMakeCache.txt" >onednn.txt
mapfile -t onednn <onednn.txt
"$cmake" -S "$project" -B fetched -DREEL_SOURCE="$project/../.." -DSOURCES="$work/tutorial.cpp" -DREEL_CUDA=OFF "${onednn[@]}"
