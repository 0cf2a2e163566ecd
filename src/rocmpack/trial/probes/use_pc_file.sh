# use_pc_file.sh FILE DIRECTORIES: link an empty program with the flags of a .pc file.
set -e
flags=$(PKG_CONFIG_PATH=$2 pkg-config --print-errors --cflags --libs "$1")
echo 'int main() {}' > empty.cpp
eval "c++ -Werror=missing-include-dirs empty.cpp $flags"  # pkg-config quotes for a shell
echo "its flags work"
