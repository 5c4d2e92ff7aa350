{{- /* Mistakes that the schema cannot put into words. This file renders nothing. */}}
{{- with .Values.tls }}
{{- $sources := len (compact (list .certManagerCertificate .caBundle)) }}
{{- if and .existingSecret (ne $sources 1) }}
{{- fail "tls.existingSecret needs exactly one of tls.certManagerCertificate and tls.caBundle" }}
{{- else if and (not .existingSecret) $sources }}
{{- fail "tls.certManagerCertificate and tls.caBundle need tls.existingSecret" }}
{{- end }}
{{- end }}
{{- /* The chart's other objects must agree with these flags. */}}
{{- $values := dict "--observe" "observe" "--opt-in" "namespaces.optIn" "--ignore-namespaces" "namespaces.ignore" "--tls-dir" "tls.existingSecret" }}
{{- $_ := set $values "--spark-applications" "sparkApplications.enabled" }}
{{- $_ := set $values "--application-namespaces" "sparkApplications.namespaces" }}
{{- $_ := set $values "--ingress-url-format" "sparkApplications.ingressURLFormat" }}
{{- $_ := set $values "--ingress-class" "sparkApplications.ingressClass" }}
{{- $_ := set $values "--ui-service-types" "sparkApplications.uiServiceTypes" }}
{{- range .Values.extraArgs }}
{{- $flag := splitList "=" . | first }}
{{- if hasKey $values $flag }}
{{- fail (printf "set the value %s in place of %s in extraArgs" (get $values $flag) $flag) }}
{{- else if has $flag (list "--namespace" "--listen" "--admin-listen" "--self-install") }}
{{- fail (printf "%s cannot be changed in extraArgs" $flag) }}
{{- end }}
{{- end }}
{{- with .Values.sparkApplications }}
{{- if and .enabled (not .namespaces) (eq .installCRD "auto") (lookup "v1" "Namespace" "" "kube-system") }}
{{- if not (include "sparkwarden.installsApplicationCRD" $) }}
{{- fail "another operator installed the SparkApplication CRD, and two must not serve one namespace; list Sparkwarden's in sparkApplications.namespaces or, if that operator is gone, set sparkApplications.installCRD to never or always" }}
{{- end }}
{{- end }}
{{- end }}
