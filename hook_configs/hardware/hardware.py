"""An example of an exechost_startup hook that describes its host's hardware in resources, for filters to use.

install.qmgr installs it. A resource that the hook cannot find out is left as it is, so you can set that with qmgr.
"""

import json
import os
import re
import shutil
import subprocess

import pbs

# A MoM's hooks have only /bin and /usr/bin on their PATH.
SEARCH_PATH = os.environ["PATH"] + ":/usr/sbin:/usr/local/bin"
# Three commands must fit into the hook's alarm of 30 seconds.
TIMEOUT_SECONDS = 8


def warn(message):
    pbs.logmsg(pbs.LOG_WARNING, "hardware: " + message)


def output_of(name, *arguments):
    """Run a command and give what it prints, or nothing if this host lacks it or it fails."""
    command = shutil.which(name, path=SEARCH_PATH)
    if command is None:
        return ""
    try:
        printed = subprocess.check_output([command, *arguments], timeout=TIMEOUT_SECONDS, env={"LC_ALL": "C"})
    except (OSError, subprocess.SubprocessError) as error:
        warn(str(error))
        return ""
    return printed.decode(errors="replace")


def first_match(pattern, text):
    found = re.search(pattern, text, re.MULTILINE)
    return found.group(1).strip() if found else None


def short_name(product, names):
    """Give the site's name for a product. `names` maps words of a product's own name to that, and the longest win."""
    if product is None:
        return None
    known = [words for words in names if re.search(r"\b" + re.escape(words) + r"\b", product)]
    if not known:
        warn("the hook's config has no name for " + product)
        return None
    return names[max(known, key=len)]


def os_version():
    """Give the version of the distribution, such as 8.10."""
    try:
        with open("/etc/os-release", encoding="utf-8") as release:
            return first_match(r'^VERSION_ID="?([\w.]+)', release.read())
    except OSError as error:
        warn(str(error))
        return None


def switch():
    """Give the name that the first neighbour on Ethernet announces by LLDP, without its domain."""
    return first_match(r"^lldp\..*\.chassis\.name=([\w-]+)", output_of("lldpctl", "-f", "keyvalue"))


def describe(vnodes, config):
    """Set what was found on each vnode of this host."""
    processor = first_match(r"^\s*Model name:(.*)", output_of("lscpu"))
    gpus = output_of("nvidia-smi", "--query-gpu=name", "--format=csv,noheader").splitlines()
    found = {
        "model": short_name(processor, config["model"]),
        "gpu_model": short_name(gpus[0] if gpus else None, config["gpu_model"]),
        "os_version": os_version(),
        "switch": switch(),
    }
    # PBS adds up the ngpus of a host's vnodes, so whatever divides a host has to divide its GPUs too.
    if gpus and config["count_gpus"] and len(vnodes) == 1:
        found["ngpus"] = len(gpus)
    for vnode in vnodes:
        for resource, value in found.items():
            if value is not None:
                vnode.resources_available[resource] = value


with open(pbs.hook_config_filename, encoding="utf-8-sig") as config_file:
    describe(list(pbs.event().vnode_list.values()), json.load(config_file))
