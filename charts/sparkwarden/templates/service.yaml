apiVersion: v1
kind: Service
metadata:
  name: sparkwarden
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sparkwarden.labels" . | nindent 4 }}
spec:
  selector: {{- include "sparkwarden.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: admin, port: 8080, targetPort: admin}
