/* Prints this rank's place, and the sum of all ranks. With arguments RANK and HOW, that rank first fails. */
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef WITHOUT_HEADER
/* Intel's runtime comes without a header. These are the values of the interface that it shares with MPICH. */
enum { MPI_COMM_WORLD = 0x44000000, MPI_INT = 0x4c000405, MPI_SUM = 0x58000003 };
int MPI_Init(int *, char ***), MPI_Finalize(void), MPI_Abort(int, int), MPI_Comm_rank(int, int *);
int MPI_Allreduce(const void *, void *, int, int, int, int);
#else
#include <mpi.h>
#endif

int main(int argc, char **argv) {
    int rank, sum;
    char host[256];
    cpu_set_t cpus;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc > 2 && rank == atoi(argv[1])) {
        if (!strcmp(argv[2], "abort")) {
            MPI_Abort(MPI_COMM_WORLD, 5);
            pause(); /* MPICH returns, and leaves it to the launcher to end this rank. */
        }
        signal(SIGSEGV, SIG_DFL);
        raise(SIGSEGV);
    }
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    gethostname(host, sizeof host);
    sched_getaffinity(0, sizeof cpus, &cpus);
    printf("%s %d sum=%d %s cpus=", basename(argv[0]), rank, sum, host);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &cpus))
            printf("%d", cpu);
    printf(" threads=%s\n", getenv("OMP_NUM_THREADS"));
    fflush(stdout);
    /* Over TCP, the UCX of MPICH 4.0 can hang if one rank ends while another is still in the reduction. */
    usleep(100000);
    MPI_Finalize();
    return 0;
}
