#!/bin/sh
# Installs the command from a folder of wheels, with no network, and writes its modulefile.
# Usage: sh install.sh WHEELS PREFIX MODULEFILES
# It makes PREFIX/VERSION and MODULEFILES/nodefilter/VERSION. PYTHON names the interpreter, by default python3.
set -eu

fail() {
    echo "install.sh: $1" >&2
    exit 2
}

[ $# -eq 3 ] || fail "usage: sh install.sh WHEELS PREFIX MODULEFILES"
wheels=$1
prefix=$2
modulefiles=$3
case $prefix in
    *[!A-Za-z0-9_./+-]* | [!/]* | "") fail "PREFIX must be an absolute path of letters, digits and _./+-" ;;
esac

set -- "$wheels"/nodefilter-*.whl
[ -f "$1" ] || fail "$wheels has no wheel of nodefilter."
[ $# -eq 1 ] || fail "$wheels has several wheels of nodefilter. Keep only the one to install."
wheel=$1
version=$(basename "$wheel" | cut -d- -f2)
root=$prefix/$version

# Every user has to be able to read it, whatever the admin's own umask.
umask 022
"${PYTHON:-python3}" -I -m venv "$root/venv"
"$root/venv/bin/python" -I -m pip install --quiet --no-index --force-reinstall --find-links "$wheels" "$wheel"

# The environment's own bin would put its python and pip before the user's, so the command gets a folder to itself.
# With -I, no PYTHONPATH or PYTHONHOME of another module can replace the libraries that it needs.
mkdir -p "$root/bin"
cat > "$root/bin/nodefilter" <<END
#!/bin/sh
exec $root/venv/bin/python -I $root/venv/bin/nodefilter "\$@"
END
chmod 755 "$root/bin/nodefilter"
# man and bash-completion look for share beside each bin on the PATH.
ln -sfn venv/share "$root/share"

mkdir -p "$modulefiles/nodefilter"
cat > "$modulefiles/nodefilter/$version" <<END
#%Module
module-whatis "Check PBS jobs with node filters, and see why they wait"
conflict nodefilter
prepend-path PATH $root/bin
prepend-path MANPATH $root/share/man
# An empty entry keeps the system's own pages.
append-path MANPATH ""
END
echo "Installed in $root. To use it: module load nodefilter/$version"
