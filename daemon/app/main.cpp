#include "poold/poold.hpp"

int main(int argc, char** argv) {
  return poold::Daemon().run(argc, argv);
}
