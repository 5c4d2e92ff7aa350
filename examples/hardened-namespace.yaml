# Approved images and identities only, no access to the node, and no credentials in settings.
#
#   kubectl label namespace payments security=restricted
apiVersion: sparkwarden.io/v1alpha1
kind: SparkPolicy
metadata:
  name: hardened-namespace
spec:
  namespaceSelector:
    matchExpressions:
      - {key: security, operator: In, values: [restricted]}
  ignoreContainers:
    - {name: "istio-*", image: docker.io/istio/proxyv2}
  mode: Enforce
  rules:
    allowedImages: ["registry.example.com/spark/*"]
    allowedServiceAccounts: [spark]
    forbidHostAccess: true
    forbiddenConf:
      - spark.kubernetes.authenticate.oauthToken
      - spark.kubernetes.authenticate.driver.oauthToken
      - spark.hadoop.fs.s3a.*secret.key
