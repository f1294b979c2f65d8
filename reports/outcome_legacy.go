package reports

const NotRun, NotSampled = notRunReason, unsampledPrefix

func (r *Report) Outcome() Finding { return r.Judge() }
