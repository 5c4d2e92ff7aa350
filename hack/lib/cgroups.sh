# shellcheck shell=bash
# Gives a node cgroups of its own. The kubelet takes them for the machine's, so it disturbs no other, and they are easy
# to remove.

cgroup_v2() { [[ -e /sys/fs/cgroup/cgroup.controllers ]]; }

# plan_cgroups NAME: prints the cgroups for a node, one for each hierarchy.
plan_cgroups() {
  local controllers path hierarchy
  while IFS=: read -r _ controllers path; do
    if cgroup_v2; then
      # In v2 a cgroup with processes cannot pass controllers down, so the node goes beside the caller.
      [[ -n $controllers ]] || echo "/sys/fs/cgroup${path%/*}/$1"
    else
      controllers=${controllers:-unified}
      hierarchy=/sys/fs/cgroup/${controllers#name=}
      # A container may see its own cgroup as the top of the hierarchy.
      [[ -d $hierarchy$path ]] || path=/
      [[ ! -d $hierarchy ]] || echo "$hierarchy${path%/}/$1"
    fi
  done </proc/self/cgroup
}

# join_cgroups CGROUPS: makes them and moves this process in.
join_cgroups() {
  local cgroup setting
  while read -r cgroup; do
    mkdir "$cgroup"
    if ! cgroup_v2 && [[ -e $cgroup/cpuset.cpus ]]; then
      # A new v1 cpuset is empty, and takes no process until it is filled.
      for setting in cpuset.cpus cpuset.mems; do cat "$cgroup/../$setting" >"$cgroup/$setting"; done
    fi
    echo 0 >"$cgroup/cgroup.procs"
  done <<<"$1"
}

# mount_cgroups CGROUPS: in the node's namespaces, shows each as the top of its hierarchy.
mount_cgroups() {
  local cgroup hierarchy controller
  if cgroup_v2; then
    mount --bind "$1" /sys/fs/cgroup
    mkdir /sys/fs/cgroup/daemons
    echo 0 >/sys/fs/cgroup/daemons/cgroup.procs
    for controller in cpu cpuset memory pids; do
      echo "+$controller" >/sys/fs/cgroup/cgroup.subtree_control ||
        die "the kubelet needs the $controller controller; enable it in ${1%/*}/cgroup.subtree_control"
    done
  else
    while read -r cgroup; do
      hierarchy=${cgroup#/sys/fs/cgroup/}
      mount --bind "$cgroup" "/sys/fs/cgroup/${hierarchy%%/*}"
    done <<<"$1"
  fi
}

remove_cgroup() { [[ ! -d $1 ]] || find "$1" -depth -type d -exec rmdir {} + 2>/dev/null; }

# remove_cgroups CGROUPS. A cgroup stays busy for a moment after its last process is killed.
remove_cgroups() {
  local cgroup
  while read -r cgroup; do
    within 30 remove_cgroup "$cgroup" || die "cannot remove the cgroup $cgroup"
  done <<<"$1"
}
