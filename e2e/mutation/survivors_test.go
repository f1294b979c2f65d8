package mutation

import "regexp"

// rightPass describes mutants that pass, and rightly so: the slip removed the limit itself, or left a correct
// scenario that means something else.
type rightPass struct {
	// mutant matches the name of a mutant, which is its scenario and its slip.
	mutant *regexp.Regexp
	reason string
}

func rightPasses() []rightPass {
	return []rightPass{
		{regexp.MustCompile(`: gather left out, with its expect$`), "the limit itself is gone"},
		{regexp.MustCompile(`^ResourceUsageSummary/lax: start left out$`), "the start had the constraints, and the method has no limit of its own"},
		{
			regexp.MustCompile("^(ObjectCount|apply|module|scale|limit-from-\\w+)/.*: `labelSelector: .*` became `labelSelector: "),
			"the limit is that there be no such objects, and there are none with that other label",
		},
	}
}
