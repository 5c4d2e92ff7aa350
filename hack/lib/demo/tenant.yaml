# A team with the rights that Spark needs, and no others.
apiVersion: v1
kind: Namespace
metadata: {name: analytics}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: spark}
---
# Executors run as this one. Kubernetes would make it too, a moment later.
apiVersion: v1
kind: ServiceAccount
metadata: {name: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: spark}
rules:
  - apiGroups: [""]
    resources: [pods, services, configmaps, persistentvolumeclaims]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  # Spark 4.3 fences its executors in with one.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: spark}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: spark}
subjects: [{kind: ServiceAccount, name: spark, namespace: analytics}]
