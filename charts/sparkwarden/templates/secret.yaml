{{- if not .Values.tls.existingSecret }}
# Sparkwarden fills it. It is here so that an uninstall takes the keys with it.
apiVersion: v1
kind: Secret
metadata:
  name: sparkwarden-tls
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sparkwarden.labels" . | nindent 4 }}
type: Opaque
{{- end }}
