package framework

// Needs is what a measurement's config asks of a run. It is known before any cluster starts.
type Needs struct {
	// Process is a process of the scenario that the measurement reads, and Port is one of its ports.
	Process, Port string
	// Queries are sent to Prometheus. KubeStateSeries are the series in them that only kube-state-metrics has.
	Queries, KubeStateSeries []string
	// Skips are the parts of the measurement that this config asks for, and that are not measured.
	Skips []Skip
	// HasLimit says that the config sets a limit, which goes unjudged if the whole measurement is skipped.
	HasLimit bool
	// VacuousMetrics are skipped at run time only where there is nothing to count, as on a cluster that runs no containers.
	// ClusterLoader2 passes a limit on them there, and so does a file that is not strict.
	VacuousMetrics []string
	// LimitsOff says that the config's limits are only reported, as with enableViolations: false.
	LimitsOff bool
	// RunsCommand says that the measurement runs a command of the user's, which may create objects.
	RunsCommand bool
	// Fatal makes a failure end the run, even in a scenario that is not strict.
	Fatal bool
}

// Skip is a part of a measurement that is not measured.
type Skip struct {
	Reason string
	// HasLimit says that the config sets a limit on that part.
	HasLimit bool
}

// Planner is a config that needs something of the run.
type Planner interface {
	Needs() Needs
}

// FileReader is a config whose params name files. read decodes a templated file from the scenario's folder.
type FileReader interface {
	ReadFiles(read func(path string, into any) error) error
}
