// reel-read READER PATH: reads a file, or says why it cannot.
#include <iostream>

#include "fuzz/readers.hpp"

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: reel-read READER PATH");
  fuzz::read(argv[1], argv[2]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
