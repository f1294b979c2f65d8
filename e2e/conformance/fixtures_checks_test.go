package conformance

func (fixtures) Invariant() fixture {
	return fixture{
		params:  `apiVersion: v1, kind: Pod, namespace: $NS, rule: "object.metadata.name != 'forbidden'"`,
		healthy: startPod, breach: func(w *world) { w.comeAndGo(w.pod("forbidden")) },
	}
}

func (fixtures) ObjectCount() fixture {
	return fixture{
		params: "apiVersion: v1, kind: Pod, namespace: $NS", expect: []string{"count.max == 1"},
		healthy: startPod, breach: func(w *world) { w.comeAndGo(w.pod("second")) },
	}
}
