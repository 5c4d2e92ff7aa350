{{- with .Values.defaultPolicy }}
apiVersion: sparkwarden.io/v1alpha1
kind: SparkPolicy
metadata:
  name: default
  labels: {{- include "sparkwarden.labels" $ | nindent 4 }}
  {{- if not ($.Capabilities.APIVersions.Has "sparkwarden.io/v1alpha1/SparkPolicy") }}
  # Helm cannot create an object in the same pass as its CRD. So the first time it is a hook, marked for the next
  # upgrade to adopt.
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    meta.helm.sh/release-name: {{ $.Release.Name | quote }}
    meta.helm.sh/release-namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
spec: {{- toYaml . | nindent 2 }}
{{- end }}
