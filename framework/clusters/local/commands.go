package local

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/process"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
	"github.com/plimsoll/plimsoll/framework/internal/loopback"
)

// Files in a cluster's folder, which is also its programs' working folder.
const (
	adminKubeconfig      = "kubeconfig"
	loadKubeconfig       = "load.kubeconfig"
	observerKubeconfig   = "observer.kubeconfig"
	supervisorKubeconfig = "supervisor.kubeconfig"
	managerKubeconfig    = "controller-manager.kubeconfig"
	schedulerKubeconfig  = "scheduler.kubeconfig"
	kubeletKubeconfig    = "kubelet.kubeconfig"
	tokensFile           = "tokens.csv"
	egressFile           = "egress.yaml"
	schedulerFile        = "scheduler.yaml"
	stateFile            = "state.json"
	// etcdSocket is the API server's way to etcd. It needs no TLS, as only the folder's owner can reach it.
	// etcd wants the name to look like a host and a port.
	etcdSocket = "etcd:0"
)

// egressConfig sends the API server's calls to nodes, pods and Services to a socket that does not exist.
// They then fail at once, and never reach a real machine that happens to have a simulated address.
const egressConfig = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection:
    proxyProtocol: HTTPConnect
    transport: {uds: {udsName: simulated-nodes-pods-and-services-cannot-be-reached}}
`

// addresses holds the host and port of each listener, by program name.
type addresses map[string]string

const etcdPeer = "etcd-peer"

func freeAddresses() (addresses, error) {
	names := []string{programs.Etcd, etcdPeer, programs.APIServer, programs.ControllerManager, programs.Scheduler}
	ports, err := loopback.FreePorts(len(names))
	found := addresses{}
	for i, port := range ports {
		found[names[i]] = loopback.Address(port)
	}
	return found, err
}

func (a addresses) url(name string) string { return "https://" + a[name] }

func (a addresses) serving(name string) []string {
	host, port, _ := net.SplitHostPort(a[name])
	return []string{
		"--bind-address=" + host, "--secure-port=" + port,
		"--tls-cert-file=serving.crt", "--tls-private-key-file=serving.key", "--client-ca-file=ca.crt",
	}
}

// mapFlag gives the flag once for each entry, which Kubernetes adds up.
func mapFlag[V any](flag string, entries map[string]V) (args []string) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		args = append(args, fmt.Sprintf("--%s=%s=%v", flag, key, entries[key]))
	}
	return args
}

// requestRate returns the limits on the requests of the controller manager, and of the scheduler.
func requestRate(spec clusters.Spec) (qps, burst int) {
	qps = cmp.Or(spec.ControllerQPS, 2000)
	return qps, 2 * qps
}

// schedulerConfig has the scheduler's settings for which there are no flags, and those whose flags it ignores beside a file.
func schedulerConfig(spec clusters.Spec, host machine) []byte {
	qps, burst := requestRate(spec)
	return fmt.Appendf(nil, `apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
parallelism: %d
clientConnection: {kubeconfig: %s, qps: %d, burst: %d}
`, host.schedulerWorkers(), schedulerKubeconfig, qps, burst)
}

// commands returns the control plane's command lines, by program name.
func commands(spec clusters.Spec, paths programs.Paths, a addresses, host machine) map[string]process.Program {
	qps, burst := requestRate(spec)
	manager := append(a.serving(programs.ControllerManager), "--authentication-skip-lookup",
		"--kubeconfig="+managerKubeconfig, "--kube-api-qps="+strconv.Itoa(qps), "--kube-api-burst="+strconv.Itoa(burst),
		"--root-ca-file=ca.crt", "--service-account-private-key-file=tokens.key",
		"--cluster-signing-cert-file=ca.crt", "--cluster-signing-key-file=ca.key",
		"--flex-volume-plugin-dir=volume-plugins") // the default is a system folder, which it would create
	if grace := spec.NodeGracePeriod; grace > 0 {
		manager = append(manager, "--node-monitor-grace-period="+grace.String(),
			"--node-monitor-period="+min(grace/8, 5*time.Second).String())
	}
	args := map[string][]string{
		programs.Etcd: {
			"--data-dir=etcd", "--unsafe-no-fsync", "--log-level=warn", "--quota-backend-bytes=8589934592",
			"--enable-grpc-gateway=false", "--enable-pprof",
			"--listen-client-urls=" + a.url(programs.Etcd) + ",unix://" + etcdSocket, "--advertise-client-urls=" + a.url(programs.Etcd),
			"--listen-peer-urls=" + a.url(etcdPeer), "--initial-advertise-peer-urls=" + a.url(etcdPeer),
			"--initial-cluster=default=" + a.url(etcdPeer),
			"--heartbeat-interval=50", "--election-timeout=250", // a lone member waits one election before it serves
			"--cert-file=etcd.crt", "--key-file=etcd.key", "--trusted-ca-file=etcd-ca.crt", "--client-cert-auth",
			"--peer-cert-file=etcd.crt", "--peer-key-file=etcd.key", "--peer-trusted-ca-file=etcd-ca.crt", "--peer-client-cert-auth",
		},
		programs.APIServer: append(a.serving(programs.APIServer),
			"--etcd-servers=unix://"+etcdSocket, "--token-auth-file="+tokensFile,
			"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", // an endpoint may not be on loopback
			"--service-cluster-ip-range=10.96.0.0/16", "--egress-selector-config-file="+egressFile,
			"--anonymous-auth=false", "--authorization-mode=RBAC", "--allow-privileged",
			"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
			"--service-account-key-file=tokens.key", "--service-account-signing-key-file=tokens.key"),
		programs.ControllerManager: manager,
		programs.Scheduler:         append(a.serving(programs.Scheduler), "--authentication-skip-lookup", "--config="+schedulerFile),
	}
	for _, name := range []string{programs.APIServer, programs.ControllerManager, programs.Scheduler} {
		args[name] = append(args[name], mapFlag("feature-gates", spec.FeatureGates)...)
	}
	args[programs.APIServer] = append(args[programs.APIServer], mapFlag("runtime-config", spec.RuntimeConfig)...)
	all := map[string]process.Program{}
	for name := range args {
		all[name] = process.Program{Name: name, Path: paths[name], Args: args[name], Env: host.environment(name)}
	}
	return all
}
