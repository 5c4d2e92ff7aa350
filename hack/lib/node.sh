# shellcheck shell=bash
# One real node: containerd, a kubelet and DNS. All but install_node_packages runs in the supervisor, in the node's
# namespaces and the cluster's folder.

: "${hack:?}" "${dir:?}"
source "$hack/lib/control-plane.sh"
source "$hack/lib/images.sh"

node_name=sparkwarden-test
import_images=(ctr --address /run/containerd/containerd.sock --namespace k8s.io images import)
dns_ip=10.96.0.10

install_node_packages() {
  local need missing=()
  for need in containerd:containerd ctr:containerd runc:runc /usr/lib/cni/bridge:containernetworking-plugins ip:iproute2 \
    iptables:iptables busybox:busybox-static mmdebstrap:mmdebstrap python3:python3; do
    have "${need%:*}" || missing+=("${need#*:}")
  done
  ((${#missing[@]})) || return 0
  have apt-get || die "the node needs these Debian packages, and there is no apt-get: ${missing[*]}"
  say "Installing Debian packages: ${missing[*]}"
  {
    apt-get update -q
    DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}"
  } >&2 </dev/null
}

# The kubelet sets these for the whole machine unless they already have its values, so it is shown files that do.
shield_sysctls() {
  local setting copy
  for setting in kernel/panic=10 kernel/panic_on_oops=1 kernel/keys/root_maxbytes=25000000 \
    kernel/keys/root_maxkeys=1000000 vm/overcommit_memory=1 vm/panic_on_oom=0; do
    copy=$(mktemp /run/sysctl.XXXXXX)
    echo "${setting#*=}" >"$copy"
    [[ ! -e /proc/sys/${setting%=*} ]] || mount --bind "$copy" "/proc/sys/${setting%=*}"
  done
}

isolate_node() {
  local folder
  mount -t proc proc /proc
  mount_cgroups "$(recorded cgroups)"
  # Whatever the node writes goes away with it, and a real node's files on this machine stay out of its sight.
  for folder in /run /var/log /var/lib/{cni,containerd,kubelet}; do
    mkdir -p "$folder"
    mount -t tmpfs -o mode=755 tmpfs "$folder"
  done
  shield_sysctls
  # The kubelet needs shared mounts. unshare has already cut them off from the machine's.
  mount --make-rshared /
  ip link set lo up
  ip link add services type bridge
  ip address add "$service_ip/32" dev services
  ip address add "$dns_ip/32" dev services
  ip link set services up
}

start_containerd() {
  mkdir cni
  cat >cni/pods.conflist <<'JSON'
{
  "cniVersion": "1.0.0",
  "name": "pods",
  "plugins": [
    {"type": "bridge", "bridge": "pods", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}
  ]
}
JSON
  cat >containerd.toml <<TOML
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "sparkwarden.test/pause:1"
# Root in a sandbox may lack the right to lower the score.
restrict_oom_score_adj = true
# Profiles are loaded for the whole machine.
disable_apparmor = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$dir/cni" }
TOML
  start_daemon containerd containerd --config containerd.toml
  await_daemon containerd test -S /run/containerd/containerd.sock
  # The images unpack while the control plane starts.
  "${import_images[@]}" "$cache/$images_name/images.tar" &>logs/images.log &
  importer=$!
}

# A pod is refused until the scheduler sees the node without its not-ready taint.
node_takes_pods() {
  local ready='{.status.conditions[?(@.type=="Ready")].status}'
  [[ $(kubectl get node $node_name --output "jsonpath=$ready{.spec.taints}") == True ]]
}

start_kubelet() {
  cat >kubelet.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
volumePluginDir: /var/lib/kubelet/volume-plugins
# Only this cluster's own network reaches the kubelet.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
clusterDNS: [$dns_ip]
clusterDomain: cluster.local
resolvConf: ""
makeIPTablesUtilChains: false
failSwapOn: false
oomScoreAdj: 0
# An image cannot be pulled again, and a full disk is no reason to evict a test's pods.
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: "0%", imagefs.available: "0%"}
YAML
  start_daemon dns python3 "$hack/lib/dns.py" $dns_ip "https://$service_ip" pki/ca.crt pki/admin.token
  wait "$importer" || blame images "could not be loaded"
  start_daemon kubelet kubelet --config=kubelet.yaml --kubeconfig=kubeconfig --hostname-override=$node_name \
    --node-ip="$service_ip"
  await_daemon kubelet node_takes_pods
}
