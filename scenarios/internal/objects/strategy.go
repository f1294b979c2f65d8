package objects

import "k8s.io/apimachinery/pkg/util/strategicpatch"

// openStrategy is the merge strategy of a Go type, extended to fields that only a newer server has.
// Such a field is merged as a JSON merge patch would merge it.
type openStrategy struct {
	// known is the strategy of the Go type. It is nil inside a field that the type lacks.
	known strategicpatch.LookupPatchMeta
}

func (s openStrategy) Name() string { return "" }

func (s openStrategy) LookupPatchMetadataForStruct(key string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	return s.lookUp(strategicpatch.LookupPatchMeta.LookupPatchMetadataForStruct, key)
}

func (s openStrategy) LookupPatchMetadataForSlice(key string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	return s.lookUp(strategicpatch.LookupPatchMeta.LookupPatchMetadataForSlice, key)
}

type lookup func(strategicpatch.LookupPatchMeta, string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error)

func (s openStrategy) lookUp(find lookup, key string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	if s.known != nil {
		if inner, meta, err := find(s.known, key); err == nil {
			return openStrategy{inner}, meta, nil
		}
	}
	return openStrategy{}, strategicpatch.PatchMeta{}, nil
}
