# A CA and a serving certificate from cert-manager, for an install in the namespace sparkwarden.
# The CA is a step of its own so that renewing the serving certificate leaves the caBundle as it is.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: sparkwarden-self-signed, namespace: sparkwarden}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: sparkwarden-ca, namespace: sparkwarden}
spec:
  isCA: true
  commonName: sparkwarden-ca
  secretName: sparkwarden-ca
  duration: 87600h
  # With the same key, a renewed CA still vouches for what the old one signed.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: sparkwarden-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: sparkwarden-ca, namespace: sparkwarden}
spec:
  ca: {secretName: sparkwarden-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: sparkwarden-webhook, namespace: sparkwarden}
spec:
  dnsNames: [sparkwarden.sparkwarden.svc]
  secretName: sparkwarden-webhook
  duration: 2160h
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {kind: Issuer, name: sparkwarden-ca}
