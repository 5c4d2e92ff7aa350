# shellcheck shell=bash
# etcd, the API server, the controller manager and the scheduler. The working directory is the cluster's folder.

# With a node, the API server listens on the `kubernetes` Service's own address, so pods need no kube-proxy to reach it.
service_ip=10.96.0.1
# A socket in the private folder, since etcd has no authentication. etcd insists on a name of the form HOST:PORT.
etcd_url=unix://etcd:2379

make_credentials() {
  local certificate=(openssl req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 365)
  mkdir pki
  {
    "${certificate[@]}" -subj /CN=sparkwarden-test-ca -keyout pki/ca.key -out pki/ca.crt \
      -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign -addext subjectKeyIdentifier=hash
    # rustls refuses a server whose own certificate is a CA.
    "${certificate[@]}" -subj /CN=kube-apiserver -keyout pki/apiserver.key -out pki/apiserver.crt \
      -CA pki/ca.crt -CAkey pki/ca.key -addext basicConstraints=critical,CA:FALSE -addext extendedKeyUsage=serverAuth \
      -addext "subjectAltName=IP:127.0.0.1,IP:$service_ip,DNS:kubernetes.default.svc,DNS:kubernetes.default.svc.cluster.local"
    openssl ecparam -name prime256v1 -genkey -noout -out pki/service-accounts.key
  } 2>logs/openssl.log
  openssl rand -hex 16 >pki/admin.token
  echo "$(<pki/admin.token),admin,admin,system:masters" >pki/tokens.csv
}

write_kubeconfig() {
  cat >kubeconfig <<YAML
apiVersion: v1
kind: Config
current-context: sparkwarden-test
contexts:
  - name: sparkwarden-test
    context:
      cluster: sparkwarden-test
      user: admin
clusters:
  - name: sparkwarden-test
    cluster:
      server: https://$api_host:$api_port
      certificate-authority-data: $(openssl base64 -A -in pki/ca.crt)
users:
  - name: admin
    user:
      token: "$(<pki/admin.token)"
YAML
}

apiserver_settled() { grep -qs 'Serving securely on' logs/apiserver.log || ! running apiserver; }

# Returns once the API server has its port, or has exited.
launch_apiserver() {
  local flags
  read -ra flags <<<"${KUBE_APISERVER_FLAGS:-}"
  # An endpoint may not be a loopback address. And nothing would take the not-ready taint off a fake node.
  has_node || flags+=(--endpoint-reconciler-type=none --disable-admission-plugins=TaintNodesByCondition)
  [[ ! -e logs/apiserver.log ]] || mv logs/apiserver.log logs/apiserver-previous.log
  # Aggregator routing sends webhook calls to a Service's endpoints, again without kube-proxy.
  # This etcd is too old for streaming lists: with WatchList on, a watch with no resourceVersion fails.
  start_daemon apiserver kube-apiserver --etcd-servers=$etcd_url \
    --bind-address="$api_host" --secure-port="$api_port" --advertise-address="$api_host" \
    --tls-cert-file=pki/apiserver.crt --tls-private-key-file=pki/apiserver.key \
    --token-auth-file=pki/tokens.csv --authorization-mode=RBAC \
    --enable-admission-plugins=OwnerReferencesPermissionEnforcement \
    --service-account-issuer=https://kubernetes.default.svc \
    --service-account-key-file=pki/service-accounts.key --service-account-signing-key-file=pki/service-accounts.key \
    --service-cluster-ip-range=10.96.0.0/16 --enable-aggregator-routing --kubelet-preferred-address-types=InternalIP \
    --allow-privileged --feature-gates=WatchList=false "${flags[@]}"
  within 180 apiserver_settled || blame apiserver "is not listening after 180 s"
}

await_apiserver() { await_daemon apiserver kubectl get --raw /readyz --request-timeout=5s; }

start_apiserver() {
  for _ in 1 2 3 4 5; do
    if has_node; then api_host=$service_ip api_port=443; else api_host=127.0.0.1 api_port=$(free_port); fi
    launch_apiserver
    grep -q 'address already in use' logs/apiserver.log || break
  done
  write_kubeconfig
  await_apiserver
}

restart_apiserver() {
  stop_daemons apiserver
  launch_apiserver
  await_apiserver
}

install_crds() {
  kubectl apply --server-side --validate=false --filename crds.yaml >/dev/null || die "the CRDs were refused"
  await_daemon apiserver kubectl wait --for=condition=Established --timeout=5s crd --all
}

start_control_plane() {
  local client=(--kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=500 --kube-api-burst=1000)
  # Nothing here can attach a volume, and this one makes a folder under /usr/libexec.
  local controllers='*,-persistentvolume-attach-detach-controller'
  # Fake nodes send no heartbeats, and these two would evict their pods.
  has_node || controllers+=,-node-lifecycle-controller,-taint-eviction-controller

  # A lone member still waits out an election, so make it short.
  start_daemon etcd etcd --data-dir=etcd-data --unsafe-no-fsync --heartbeat-interval=50 --election-timeout=250 \
    --listen-client-urls=$etcd_url --advertise-client-urls=$etcd_url --listen-peer-urls=unix://etcd:2380 \
    --initial-advertise-peer-urls=unix://etcd:2380 --initial-cluster=default=unix://etcd:2380 \
    --enable-grpc-gateway=false --quota-backend-bytes=4000000000 --logger=zap
  make_credentials
  await_daemon etcd test -S "${etcd_url#unix://}"
  start_apiserver
  start_daemon scheduler kube-scheduler "${client[@]}"
  # The garbage collector notices a new kind up to a minute late, so CRDs go in before it starts.
  [[ ! -e crds.yaml ]] || install_crds
  start_daemon controller-manager kube-controller-manager "${client[@]}" --controllers="$controllers" \
    --use-service-account-credentials --root-ca-file=pki/ca.crt \
    --service-account-private-key-file=pki/service-accounts.key
  await_daemon controller-manager kubectl get --raw /api/v1/namespaces/default/serviceaccounts/default
}
