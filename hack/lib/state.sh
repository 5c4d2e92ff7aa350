# shellcheck shell=bash
# The folder that holds one cluster, $dir, as its scripts see it.
#
#   .sparkwarden-cluster   marks the folder as ours to delete, and holds the PATH of its tools
#   kubeconfig, pki/       the administrator's credentials, the CA and the API server's key
#   logs/                  one file for each daemon
#   keeper, supervisor     the identities of those two processes
#   requests, ready        how hack/cluster asks the supervisor for something, and its answer
#   node, cgroups          only with --node: a marker, and the cgroups to remove

dir=${dir:?}
marker=$dir/.sparkwarden-cluster

# recorded NAME: prints that file, or nothing.
recorded() { cat "$dir/$1" 2>/dev/null || true; }

has_node() { [[ -e $dir/node ]]; }

# Points kubectl at this cluster and away from everything in ~/.kube.
use_cluster() {
  PATH=$(<"$marker"):$PATH
  export KUBECONFIG=$dir/kubeconfig KUBECACHEDIR=$dir/kubectl-cache KUBERC=off
  unset KUBERNETES_MASTER
}

# dismantle SUPERVISOR CGROUPS: stops the daemons and removes what they leave.
dismantle() {
  signal TERM "$1"
  within 30 ended "$1" || die "process ${1% *} of the cluster in $dir does not stop"
  remove_cgroups "$2"
  # The marker goes last, so that an interrupted removal can be repeated.
  if [[ -e $marker ]]; then
    find "$dir" -mindepth 1 ! -name "${marker##*/}" -ignore_readdir_race -delete
    rm -rf "$dir"
  fi
}
