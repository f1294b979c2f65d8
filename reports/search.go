package reports

// Search is a search for a load line: the largest value of a variable at which a scenario passes.
type Search struct {
	Variable string `json:"variable"`
	// Low and High are the ends of the range that was searched.
	Low  int `json:"low"`
	High int `json:"high"`
	// Passes is the largest value that passed with no failure at or below it.
	Passes *int `json:"passes"`
	// Fails is the smallest value that failed with no pass at or above it.
	Fails *int `json:"fails"`
	// Trials are in the order in which they ran.
	Trials []Trial `json:"trials"`
}

// Trial is one run of a search.
type Trial struct {
	Value   int     `json:"value"`
	Verdict Verdict `json:"verdict"`
	Reason  string  `json:"reason,omitempty"`
	// Dir is the folder beside the search's report that holds the trial's own.
	Dir     string  `json:"dir"`
	Seconds float64 `json:"seconds"`
	// Metrics are the figures to plot against the load. The label "measurement" says whose each is.
	Metrics []Metric `json:"metrics,omitempty"`
	// Limits are those that the trial's rules set on the Metrics.
	Limits []Limit `json:"limits,omitempty"`
}
