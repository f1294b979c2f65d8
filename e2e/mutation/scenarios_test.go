package mutation

// Each run gets a namespace and label values of its own, which take the place of the word sandbox.
const (
	inSandbox  = "namespace: sandbox-1"
	byLabel    = "labelSelector: app=sandbox"
	shortWait  = "timeout: 1s"
	metadata   = "metadata: {name: web, labels: {app: sandbox}}"
	containers = `containers: [{name: web, image: "registry.k8s.io/pause:3.10"}]`

	// No node has the label that stuckSpec asks for.
	stuckSpec = "spec: {nodeSelector: {pool: none}, " + containers + "}"

	configMap = "{apiVersion: v1, kind: ConfigMap, " + metadata + ", data: {mode: slow}}"
	pod       = "{apiVersion: v1, kind: Pod, " + metadata + ", spec: {" + containers + "}}"
	gatedPod  = "{apiVersion: v1, kind: Pod, " + metadata + ", spec: {schedulingGates: [{name: held}], " + containers + "}}"
	stuckPod  = "{apiVersion: v1, kind: Pod, " + metadata + ", " + stuckSpec + "}"
	service   = "{apiVersion: v1, kind: Service, " + metadata + ", spec: {selector: {app: sandbox}, ports: [{port: 80}]}}"
	claim     = "{apiVersion: v1, kind: PersistentVolumeClaim, " + metadata +
		`, spec: {storageClassName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
	stuckJob = "{apiVersion: batch/v1, kind: Job, " + metadata +
		", spec: {template: {spec: {restartPolicy: Never, nodeSelector: {pool: none}, " + containers + "}}}}"
	stuckDeployment = "{apiVersion: apps/v1, kind: Deployment, " + metadata +
		", spec: {selector: {matchLabels: {app: sandbox}}, template: {metadata: {labels: {app: sandbox}}, " + stuckSpec + "}}}"

	waitForPod = "measurements: [{method: WaitForRunningPods, identifier: ready, params: {" + inSandbox + ", desiredPodCount: 1}}]"
	process    = `process: {name: operator, command: [sleep, "600"]}`
	pause      = "sleep: 200ms"
	reads      = "requests: {rate: 20/s, duration: 500ms, mix: [{verb: get, kind: ConfigMap, labelSelector: app=sandbox}]}"
	leases     = "leases: {" + inSandbox + ", count: 2, labels: {app: sandbox}}"
)

func apply(manifest string) string { return "apply: {" + inSandbox + ", manifest: " + manifest + "}" }

func lines(text ...string) []string { return text }

// failingScenarios each break a limit, in a way that no delay can mend. They share one cluster, and leave it as it was.
func failingScenarios() []scenario {
	return append(methodScenarios(), append(stepScenarios(), variableScenarios()...)...)
}

func methodScenarios() []scenario {
	startPod := lines(apply(pod), waitForPod)
	// A stall of the machine widens a time by its length. This pod is slow by more than that, so its time is surely over the limit.
	startPodSlowly := lines(apply(gatedPod), "sleep: 3s",
		"patch: {kind: Pod, "+inSandbox+", name: web, patch: {spec: {schedulingGates: null}}}", waitForPod)
	profile := func(method, metric string) scenario {
		// A Go program gives one CPU profile at a time, so the runs would disturb each other on a component that they can reach.
		return scenario{method: method, params: lines("componentName: kube-scheduler"), expect: metric + " < 0", unjudged: true}
	}
	return []scenario{
		{method: "APIAvailability", params: lines("pollFrequency: 100ms"), expect: "availability < 0.5"},
		{method: "APICalls", steps: lines(operatorStep()), params: lines("process: operator"), expect: "calls{verb=list} == 0"},
		// These two limits lie inside the server's first histogram bucket, so only a call that is slow by chance fails them.
		{method: "APIResponsiveness", steps: lines(apply(configMap)), params: lines("singleResourceThreshold: 1ns"), unjudged: true},
		{
			method: "APIResponsivenessPrometheus", steps: lines(apply(configMap)), unjudged: true,
			params: lines("enableViolations: true", "singleResourceThreshold: 1ns"),
		},
		profile("BlockProfile", "block.seconds"),
		profile("CPUProfile", "cpu.sampled"),
		profile("MemoryProfile", "heap.bytes"),
		{method: "ClusterOOMsTracker", params: lines("clusterOOMsTrackerEnabled: true"), expect: "ooms >= 1", unjudged: true},
		{method: "ClusterReadiness", params: lines("period: 100ms"), expect: "nodes.ready >= 100"},
		{
			method: "ConditionLatency", steps: lines(apply(stuckPod)),
			params: lines("apiVersion: v1", "kind: Pod", inSandbox, byLabel, "condition: Ready=True", shortWait),
		},
		{method: "ContainerRestarts", params: lines("enableViolations: true"), expect: "container_restarts >= 1", unjudged: true},
		{method: "ControlPlaneUsage", expect: "memory.max{component=apiserver} < 1Mi"},
		{method: "EndpointsConsistency", setup: lines(apply(service)), params: lines(inSandbox, byLabel), expect: "compared == 0"},
		{method: "EtcdMetrics", expect: "etcd.size.max < 1", unjudged: true},
		{method: "Exec", params: lines(`command: ["false"]`), oneCall: true},
		{
			method: "GenericPrometheusQuery", prometheus: true,
			params: lines("metricName: Load", "metricVersion: v1", "unit: count", "enableViolations: true",
				"queries:", "- name: peak", `  query: "vector(100)"`, "  threshold: 1"),
		},
		{
			method: "Invariant", steps: lines(apply(stuckPod)),
			params: lines("apiVersion: v1", "kind: Pod", inSandbox, byLabel, "rule: has(object.spec.nodeName)"),
		},
		{
			method: "JobLifecycleLatency", steps: lines(apply(stuckJob)),
			params: lines(inSandbox, byLabel, shortWait), expect: "unfinished == 0",
		},
		{method: "LeaseCount", steps: lines(leases), params: lines(inSandbox, byLabel), expect: "valid <= 1"},
		{method: "LeaseGarbageCollection", steps: lines(leases), params: lines(inSandbox, byLabel), expect: "culled >= 1"},
		{method: "NodeHealthTracker", params: lines("threshold: 2"), expect: "unhealthy.max >= 1"},
		{
			method: "ObjectCount", steps: lines(apply(configMap)),
			params: lines("apiVersion: v1", "kind: ConfigMap", inSandbox, byLabel), expect: "created == 0",
		},
		{method: "PodStartupLatency", steps: startPodSlowly, params: lines(inSandbox, byLabel, "threshold: 1ns")},
		{method: "Profile", params: lines("component: apiserver", "profiles: [goroutine]"), expect: "goroutines <= 1"},
		{method: "PrometheusSchedulingMetrics", steps: startPod, expect: "scheduling.p99 < 1ns", unjudged: true},
		{method: "Reconciles", setup: lines(operatorStep()), params: lines("process: operator", "port: health"), expect: "succeeded >= 1"},
		{
			method: "ReplicaExpectations", steps: lines(apply(stuckDeployment)),
			params: lines("kind: Deployment", inSandbox, "name: web", shortWait),
		},
		// A run that is short of CPU does not put a request's time down to the server.
		{method: "RequestLatency", setup: lines(apply(configMap)), steps: lines(reads), expect: "latency.p99{verb=get} < 1ns", unjudged: true},
		{
			method: "ResourceClaimAllocationLatency", params: lines(inSandbox, byLabel, shortWait),
			steps: lines(apply("{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, " + metadata + ", spec: {}}")),
		},
		{method: "ResourceUsage", setup: lines(process), params: lines("process: operator"), expect: "memory.max < 1Ki"},
		{method: "ResourceUsageSummary", params: lines("constraints:", "  kube-apiserver:", "    memoryConstraint: 1024")},
		{method: "SchedulingMetrics", steps: startPod, expect: "scheduling.p99 < 1ns", unjudged: true},
		{method: "SchedulingThroughput", steps: startPod, params: lines(inSandbox, byLabel, "threshold: 1000000")},
		{
			method: "SchedulingThroughputPrometheus", steps: startPod,
			params: lines(inSandbox, "enableViolations: true", "threshold: 1000000"),
		},
		{
			method: "Scrape", params: lines("component: apiserver", "metrics: [go_goroutines]"),
			expect: "go_goroutines.max <= 1",
		},
		{method: "ServiceCreationLatency", steps: lines(apply(service)), params: lines(inSandbox, byLabel), expect: "unfinished == 0"},
		// Sleep has no limit of its own, so the limit is on a measurement that spans the sleep.
		{
			name: "Sleep", method: "ClusterReadiness", expect: "nodes == 0",
			steps: lines("measurements: [{method: Sleep, params: {duration: 100ms}}]"),
		},
		{
			method: "SystemPodMetrics", params: lines("systemPodMetricsEnabled: true", "enableRestartCountCheck: true"),
			expect: "container_restarts >= 1", unjudged: true,
		},
		{method: "TestMetrics", params: lines("constraints:", "  kube-apiserver:", "    memoryConstraint: 1024")},
		{method: "Timer", params: lines("label: install"), expect: "elapsed{label=install} < 1ms"},
		{method: "WaitForAvailablePVs", params: lines("provisioner: example", "desiredPVCount: 1", shortWait), oneCall: true},
		{
			method: "WaitForBoundPVCs", steps: lines(apply(claim)), oneCall: true,
			params: lines(inSandbox, byLabel, "desiredPVCCount: 1", shortWait),
		},
		{
			method: "WaitForControlledPodsRunning", steps: lines(apply(stuckDeployment)),
			params: lines("apiVersion: apps/v1", "kind: Deployment", inSandbox, byLabel, "operationTimeout: 1s"),
		},
		{method: "WaitForFinishedJobs", steps: lines(apply(stuckJob)), params: lines(inSandbox, byLabel, shortWait)},
		{
			method: "WaitForGenericK8sObjects", steps: lines(apply(stuckDeployment)), oneCall: true,
			params: lines("objectGroup: apps", "objectVersion: v1", "objectResource: deployments",
				"namespaceRange:", "  min: 1", "  max: 1", "successfulConditions: [Available=True]",
				"minDesiredObjectCount: 1", "maxFailedObjectCount: 0", shortWait),
		},
		{method: "WaitForNodes", params: lines("minDesiredNodeCount: 100", "maxDesiredNodeCount: 200", shortWait), oneCall: true},
		{
			method: "WaitForRunningPods", steps: lines(apply(stuckPod)), oneCall: true,
			params: lines(inSandbox, byLabel, "desiredPodCount: 1", shortWait),
		},
	}
}

// stepScenarios each have a limit that only the step's effect breaks.
func stepScenarios() []scenario {
	count := func(kind, name, expect string, setup []string, step string) scenario {
		apiVersion := map[string]string{"Deployment": "apps/v1", "Lease": "coordination.k8s.io/v1"}[kind]
		if apiVersion == "" {
			apiVersion = "v1"
		}
		return scenario{
			name: name, method: "ObjectCount", setup: setup, steps: lines(step), expect: expect,
			params: lines("apiVersion: "+apiVersion, "kind: "+kind, inSandbox, byLabel),
		}
	}
	const target = "kind: ConfigMap, " + inSandbox + ", name: web"
	existing := lines(apply(configMap))
	phases := count("ConfigMap", "phases", "count <= 1", nil, "phases: [{namespaceRange: {min: 1, max: 1}, replicasPerNamespace: 2, "+
		"tuningSet: fast, objectBundle: [{basename: load, objectTemplatePath: object.yaml}]}]")
	phases.header = "tuningSets: [{name: fast, qpsLoad: {qps: 100}}]"
	phases.files = map[string]string{"object.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{.Name}}", labels: {app: sandbox}}}`}
	module := count("ConfigMap", "module", "count.max == 0", nil, "module: {path: module.yaml}")
	module.files = map[string]string{"module.yaml": "steps:\n- " + apply(configMap)}
	scale := count("Deployment", "scale", "count == 0", lines(apply(stuckDeployment)),
		"scale: {kind: Deployment, "+inSandbox+", name: web, replicas: 0}")
	scale.params = append(scale.params, "where: object.spec.replicas == 0")
	react := count("ConfigMap", "react", "updates == 0", existing, "react: {"+target+", patch: {data: {mode: fast}}}")
	// The step acts in the background, so the gather could otherwise come first.
	react.steps = append(react.steps, "measurements: [{method: ObjectCount, identifier: reacted, params: {apiVersion: v1, kind: ConfigMap, "+
		inSandbox+", "+byLabel+`, where: 'object.data.mode == "fast"', count: 1}}]`)
	return []scenario{
		count("ConfigMap", "apply", "count == 0", nil, apply(configMap)),
		count("ConfigMap", "churn", "deleted == 0", existing, "churn: {"+target+", rate: 4/s, duration: 500ms}"),
		count("ConfigMap", "delete", "deleted == 0", existing, "delete: {"+target+"}"),
		count("Pod", "fault", "deleted == 0", lines(apply(stuckPod)), "fault: {type: deletePods, "+inSandbox+", "+byLabel+"}"),
		count("Lease", "leases", "created <= 1", nil, leases),
		count("ConfigMap", "patch", "updates == 0", existing, "patch: {"+target+", patch: {data: {mode: fast}}}"),
		phases, module, scale, react,
		{name: "exec", method: "Timer", params: lines("label: run"), steps: lines(`exec: {command: [sleep, "0.1"]}`), expect: "elapsed < 50ms"},
		{name: "sleep", method: "Timer", params: lines("label: rest"), steps: lines(pause), expect: "elapsed < 100ms"},
		{name: "process", method: "ResourceUsage", setup: lines(process), params: lines("process: operator"), expect: "restarts >= 1"},
		{
			name: "upgrade", method: "Timer", params: lines("label: rollout"), setup: lines(process),
			steps: lines(`upgrade: {process: operator, command: [sleep, "700"]}`), expect: "elapsed < 100ms",
		},
		{
			name: "settle", method: "Timer", params: lines("label: rest"), setup: lines(operatorStep()),
			steps: lines("settle: {process: operator, quiet: 200ms}"), expect: "elapsed < 100ms",
		},
		{name: "requests", method: "RequestLatency", setup: existing, steps: lines(reads), expect: "requests <= 1"},
	}
}

// variableScenarios pass with their defaults, and fail only with a value from outside the file.
func variableScenarios() []scenario {
	limit := scenario{
		method: "ObjectCount", steps: lines(apply(configMap)),
		variables: lines("{{$most := DefaultParam .CL2_MOST_CREATED 5}}"),
		params:    lines("apiVersion: v1", "kind: ConfigMap", inSandbox, byLabel), expect: "created <= {{$most}}",
	}
	onOff := scenario{
		method: "SchedulingThroughput", steps: lines(apply(pod), waitForPod),
		variables: lines("{{$enforce := DefaultParam .CL2_ENABLE_VIOLATIONS false}}"),
		params:    lines(inSandbox, "enableViolations: {{$enforce}}", "threshold: 1000000"),
	}
	with := func(s scenario, name string, flags, overrides []string) scenario {
		s.name, s.flags, s.overrides = name, flags, overrides
		return s
	}
	return []scenario{
		with(limit, "limit-from-flag", lines("--set", "CL2_MOST_CREATED=0"), nil),
		with(limit, "limit-from-overrides", lines("--overrides", "overrides.yaml"), lines("CL2_MOST_CREATED: 0")),
		with(onOff, "switch-from-flag", lines("--set", "CL2_ENABLE_VIOLATIONS=true"), nil),
		with(onOff, "switch-from-overrides", lines("--overrides", "overrides.yaml"), lines("CL2_ENABLE_VIOLATIONS: true")),
	}
}

// skippedMethodScenario is for a method that Plimsoll knows and never measures. Its limit can only be unmet.
func skippedMethodScenario(method string) scenario {
	return scenario{
		method: method, params: lines("threshold: 1ns"), unjudged: true, strictOnly: true,
		// Another measurement passes, so that the limit alone stands between the run and a pass.
		steps: lines("measurements: [{method: WaitForNodes, params: {minDesiredNodeCount: 1, maxDesiredNodeCount: 100}}]"),
	}
}
