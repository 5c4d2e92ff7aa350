# Every object is named sparkwarden whatever the Helm release is called, because a cluster has room for one install only.

image:
  # No image is published yet. docs/platform/install.md shows how to build and push one.
  repository: sparkwarden
  # Empty means the chart's appVersion.
  tag: ""
  # Such as sha256:...; it takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
# As in a pod: [{name: registry}]
imagePullSecrets: []

# Record, audit and label, but delete no workload, refuse nothing, and add no owner or finalizer.
observe: false

# kube-system, Sparkwarden's own namespace and those labelled sparkwarden.io/ignore=true are always left alone.
namespaces:
  # Work only in namespaces labelled sparkwarden.io/opt-in=true.
  optIn: false
  # More namespaces to leave alone, whatever their labels.
  ignore: []

validation:
  # While no replica answers, refuse new drivers, and new or changed objects of the Kubeflow operator's kinds that are
  # switched on. Executors, and all that is only observed, are still admitted.
  failClosed: false

# The descheduler spares pods that have no owner. This keeps it from evicting a live pod whose only owner is one that
# Sparkwarden added. While no replica answers, the descheduler can evict nothing; see docs/platform/neighbours.md.
evictionGuard:
  enabled: true
  # The descheduler's user names, with * for any text. Empty means ["system:serviceaccount:*:*descheduler*"].
  deschedulerUsers: []

# How long finished work stays, as a time such as 30s, 1h30m or 14d; see docs/platform/cleanup.md. Empty means the default.
retention:
  # A succeeded driver: 1h.
  keepSucceeded: ""
  # A failed driver: 24h.
  keepFailed: ""
  # A finished SparkRun: 72h.
  keepRecords: ""
  # Past this many SparkRuns in a namespace, the oldest finished ones go early: 5000.
  maxRecords: null
  # The longest that the annotation sparkwarden.io/keep can hold a driver: 7d.
  maxKeep: ""

# Each of these is off until you set it; see docs/platform/cleanup.md.
cleanup:
  # End the record of a client-mode session that has no host pod and has had no executor for this long.
  sessionExpiry: ""
  # Delete executor ConfigMaps of this age that have no owner and no pod. A session that has scaled to zero has one too.
  deleteOwnerlessConfigMapsAfter: ""
  # Delete a finished driver's on-demand claims with its other leftovers. It grants the right to delete claims.
  deleteScratchClaims: false

# How much a run says of why its driver failed: message, class or none; see docs/jobs/failures.md. Unless it is none,
# Sparkwarden may read the logs of pods, ResourceQuotas and LimitRanges. Whoever can read a run can read its message.
failureDetail: message

# Templates for each run's links; docs/jobs/failures.md lists the placeholders. Empty means no link.
links:
  # Such as https://logs.example.com/?q={{namespace}}/{{driverPod}}
  logURL: ""
  # Such as https://history.example.com/history/{{appId}}
  historyURL: ""

# See docs/platform/cost.md.
usage:
  # Split usage by this label of each pod's node, such as karpenter.sh/capacity-type. It grants the right to watch nodes.
  nodeClassLabel: ""

# Keeps usage, final records and the end of each driver's log in an object store; see docs/platform/archive.md.
archive:
  # Such as s3://bucket/prefix, gs://bucket/prefix, az://container/prefix or file:///archive. Empty means no archive.
  url: ""
  # A Secret in this namespace whose keys become variables, such as AWS_ACCESS_KEY_ID.
  credentialsSecret: ""
  # More variables for the store, such as {AWS_REGION: eu-west-1}.
  env: {}
  # For file:///archive: a claim that every replica can mount, and that the group 65532 can write to.
  claim: ""
  # How long a driver may wait for a store that is down: 1h.
  patience: ""

# Asks each live driver how busy its executors are; see docs/jobs/waste.md.
inspectDrivers:
  enabled: false
  # How long a driver must have had no work to be Idle: 30m.
  idleAfter: ""

serviceAccount:
  # For a cloud's workload identity, such as {eks.amazonaws.com/role-arn: ...}.
  annotations: {}

# Run SparkApplication resources, in place of the Kubeflow operator; see docs/jobs/applications.md.
sparkApplications:
  enabled: false
  # Empty means all that Sparkwarden works in. Each one listed must exist, and the right to create pods is granted in
  # those alone. It holds for scheduledApplications and sparkConnect too.
  namespaces: []
  # auto installs and upgrades the CRD unless another operator's is there. Where Helm cannot see the cluster, as under
  # Argo CD, auto installs none, so choose always or never.
  installCRD: auto
  # Gives each Spark UI an Ingress, such as spark.example.com/{{$appNamespace}}/{{$appName}}
  ingressURLFormat: ""
  ingressClass: ""
  # For an Ingress whose application gives none of its own: [{hosts: [spark.example.com], secretName: spark-tls}]
  ingressTLS: []
  # Likewise: {cert-manager.io/cluster-issuer: ours}
  ingressAnnotations: {}
  # The annotations and the hosts that tenants may put on that Ingress. docs/jobs/applications.md says what empty allows.
  ingressAllowAnnotations: []
  ingressAllowHosts: []
  # Delete a finished application that sets no timeToLiveSeconds after this long, such as 7d. Empty means never.
  defaultTTL: ""
  # The types that tenants may choose for a Service: the UI's, one of driverIngressOptions, or a Connect server's.
  # NodePort and LoadBalancer open it beyond the cluster.
  uiServiceTypes: [ClusterIP]
  # Grant the right to make the pod groups of Volcano and scheduler-plugins, for applications with such a batchScheduler.
  podGroups: false
  # More names of scheduler-plugins' scheduler, besides kube-scheduler and any with scheduler-plugins in it.
  kubeSchedulerNames: []
  # Grant the right to make the budgets that driverPodDisruptionBudget asks for. With it, tenants can hold up a drain.
  driverDisruptionBudgets: false

# Run ScheduledSparkApplication resources. It needs sparkApplications.enabled. Those that are stored already start at their
# next due time, so first see that no other operator runs them.
scheduledApplications:
  enabled: false
  # As sparkApplications.installCRD, for this kind's CRD.
  installCRD: auto

# Run SparkConnect resources, in place of the Kubeflow operator.
sparkConnect:
  enabled: false
  # As sparkApplications.installCRD, for this kind's CRD.
  installCRD: auto

# The spec of a SparkPolicy named default; see docs/platform/policy.md. Empty means none.
defaultPolicy: {}

# A SparkPolicy turns the queue on; see docs/platform/queue.md.
queue:
  # Grant what a queue needs to follow ResourceQuotas: to watch them and LimitRanges, and to resize pods. A queue in
  # defaultPolicy gets these rights anyway, unless its own resourceQuotas is false.
  resourceQuotas: false

# For a SparkPolicy's settings; see docs/platform/settings.md.
settings:
  # Register the webhook that writes them. It costs one call for each job, so turn it off if no policy will have any.
  webhook: true

# For a SparkPolicy's placement; see docs/platform/placement.md.
placement:
  # Grant the right to make the PodDisruptionBudgets that it asks for. A budget in defaultPolicy gets that right anyway.
  disruptionBudgets: false

# More flags of `sparkwarden serve`, from docs/reference/flags.md: [--sidecar-grace=5m, --pending-timeout=2h]
extraArgs: []
# error, warn, info or debug.
logLevel: info

# By default Sparkwarden makes and rotates its own certificates; see certs/README.md.
tls:
  # A Secret with tls.crt and tls.key to serve in their place. It needs one of the two values below.
  existingSecret: ""
  # The cert-manager Certificate, in this namespace, whose CA cert-manager is to inject.
  certManagerCertificate: ""
  # The CA that signed it, in PEM.
  caBundle: ""
  # Let only callers with a client certificate from this CA, in PEM, connect to the webhook. Set up the API server first.
  clientCA: ""
  # The common names that those certificates may have. Empty means any.
  clientNames: []

rbac:
  # Let the built-in role view read SparkRuns and the Kubeflow operator's kinds that are switched on. edit and admin also
  # delete runs and write those kinds.
  aggregate: true
  # With tls.existingSecret, let the replicas get their two webhook configurations, and so notice if one is deleted.
  # Otherwise they have that right anyway.
  readWebhookConfigurations: false

# Where the replicas listen. The Service's ports stay 443 and 8080.
ports:
  webhook: 9443
  # Probes and metrics.
  admin: 8080
# For an API server that cannot reach pods' addresses, as on EKS with an overlay network; see docs/platform/install.md.
hostNetwork: false
# Empty means Kubernetes' default.
dnsPolicy: ""

# Limits who can connect to the replicas. Each list is the `from` of a NetworkPolicy, and empty means anyone.
networkPolicy:
  enabled: false
  # The API server, such as [{ipBlock: {cidr: 10.0.0.0/28}}]. If this leaves it out, no webhook is called.
  webhookFrom: []
  # Prometheus, such as [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}].
  adminFrom: []

# Run `sparkwarden release` before an uninstall. Without it, Spark's pods keep a finalizer that nobody takes off.
releaseOnUninstall: true

# Each serves admission, and one leads the controller. With more than one there is a PodDisruptionBudget.
replicas: 2
# This covers 30,000 Spark pods and 60,000 records; see docs/platform/sizing.md. There is no limit, since a kill would come at
# the busiest time.
resources:
  requests: {cpu: 100m, memory: 128Mi}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
# Empty spreads the replicas over nodes and zones where it can.
topologySpreadConstraints: []

monitoring:
  # These two need the Prometheus operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap labelled grafana_dashboard=1, for Grafana's sidecar.
  dashboard: false
  # Added to each of these objects, for your Prometheus or Grafana to select on.
  labels: {}
  # How long a run may be Pending, apart from its time in the queue, before SparkwardenRunPendingTooLong fires.
  pendingAlertSeconds: 1800
  # How long a job may wait in the queue before SparkwardenRunQueuedTooLong fires.
  queuedAlertSeconds: 7200
  # How many audit lines must be lost in 15 minutes for SparkwardenLosesAuditLines to fire.
  lostAuditLines: 1
  # The labels of a run that its metrics and teamAlerts carry beside its namespace, such as [team, sparkwarden.io/job].
  # Put the one that you route by first; see docs/reference/metrics.md.
  runLabels: []
  # Past this many sets of those labels' values in a namespace, new values there are counted as _other: 50.
  maxLabelSets: null
  # Alerts on tenants' jobs, in a PrometheusRule of their own. Give Alertmanager a route for them first, or they go to
  # whoever gets the rest; see docs/platform/operations.md.
  teamAlerts:
    enabled: false
    severity: warning
    # Added to each alert, beside audience: team.
    labels: {}
    # SparkJobFailed: this many failures with one reason, within the window. 0 leaves this alert out, as for the others.
    failures: 1
    failureWindowSeconds: 900
    # SparkJobIsStarved: how long a job may wait for a node, or with no executor.
    starvedSeconds: 900
    # SparkJobRunsTooLong: how long a job in cluster mode may run.
    runningSeconds: 43200
