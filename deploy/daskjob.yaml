# For the Dask operator: kubectl apply -f deploy/daskjob.yaml
apiVersion: v1
kind: Namespace
metadata: {name: distfrag}
---
# Whoever reaches the scheduler can run code on the workers, so only the operator may come in.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: private, namespace: distfrag}
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: dask-operator}}
---
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata: {name: photos, namespace: distfrag}
spec:
  job:
    spec:
      restartPolicy: Never # the operator frees the workers only once this pod has ended
      securityContext: {runAsNonRoot: true}
      containers:
        - name: driver # the operator sets its DASK_SCHEDULER_ADDRESS
          image: distfrag
          command:
            - sh
            - -c
            - | # The same command resumes after a failure. Status 2 is a mistake in the input.
              for attempt in 1 2 3; do
                "$0" "$@"
                status=$?
                case $status in 0 | 2) break ;; esac
              done
              exit $status
          args: [distfrag, run, /photos, --out, "s3://my-bucket/runs/photos", --set, wait=600]
          envFrom: [{secretRef: {name: s3}}]
          resources: {limits: {cpu: "4", memory: 8Gi}}
          volumeMounts: [{name: photos, mountPath: /photos, readOnly: true}]
      volumes:
        - name: photos
          persistentVolumeClaim: {claimName: photos}
  cluster:
    spec:
      worker:
        replicas: 4
        spec:
          securityContext: {runAsNonRoot: true}
          containers:
            - name: worker
              image: distfrag
              args: [dask, worker, --name, $(DASK_WORKER_NAME), --dashboard-address, "127.0.0.1:0"]
              envFrom: [{secretRef: {name: s3}}]
              resources: {limits: {cpu: "4", memory: 8Gi}}
      scheduler:
        spec:
          securityContext: {runAsNonRoot: true}
          containers:
            - name: scheduler
              image: distfrag
              args: [dask, scheduler]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
                - {name: http-dashboard, containerPort: 8787, protocol: TCP}
              readinessProbe: {httpGet: {port: http-dashboard, path: /health}}
        service:
          type: ClusterIP
          selector: {dask.org/cluster-name: photos, dask.org/component: scheduler}
          ports:
            - {name: tcp-comm, port: 8786, protocol: TCP, targetPort: tcp-comm}
            - {name: http-dashboard, port: 8787, protocol: TCP, targetPort: http-dashboard}
