package objects

import "k8s.io/apimachinery/pkg/util/strategicpatch"

// openStrategy merges a field that is newer than its type as a merge patch would. Within such a field, known is nil.
type openStrategy struct {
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
