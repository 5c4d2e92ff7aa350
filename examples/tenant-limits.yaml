# Caps the size of one application in shared namespaces, and clears finished ones sooner.
#
#   kubectl label namespace ads tier=shared
apiVersion: sparkwarden.io/v1alpha1
kind: SparkPolicy
metadata:
  name: tenant-limits
spec:
  namespaceSelector:
    matchLabels:
      tier: shared
  exempt:
    groups: [platform-admins]
  mode: Enforce
  rules:
    maxCpu: {driver: 4, executor: 8}
    maxMemory: {driver: 16Gi, executor: 32Gi} # heap plus overhead
    maxExecutors: 200
  cleanup:
    keepSucceeded: 10m
    keepFailed: 2d
    pendingTimeout: 2h # ends an application whose driver has not started by then
