package conformance

func (fixtures) EtcdMetrics() fixture { return fixture{asks: true, selfFed: true, elsewhere: true} }

func profileOf(component string) fixture {
	return fixture{params: "componentName: " + component, asks: true, selfFed: true, elsewhere: true}
}

func (fixtures) CPUProfile() fixture    { return profileOf("kube-scheduler") }
func (fixtures) MemoryProfile() fixture { return profileOf("etcd") }
func (fixtures) BlockProfile() fixture  { return profileOf("kube-scheduler") }

func (f fixtures) ResourceUsageSummary() fixture           { return f.ControlPlaneUsage() }
func (f fixtures) PrometheusSchedulingMetrics() fixture    { return f.SchedulingMetrics() }
func (f fixtures) SchedulingThroughputPrometheus() fixture { return f.SchedulingThroughput() }

func (f fixtures) ContainerRestarts() fixture {
	same := f.SystemPodMetrics()
	same.params = "enableViolations: true"
	return same
}
