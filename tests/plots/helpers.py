import cirq


def get_collection(ax, gid):
    return next(collection for collection in ax.collections if collection.get_gid() == gid)


def get_offsets(ax, gid):
    return get_collection(ax, gid).get_offsets()


def compute_cirq_bloch_vector(circuit, qubit):
    return cirq.bloch_vector_from_state_vector(circuit.final_state_vector(dtype=complex), qubit)
